from .config import CoverageConfig as CoverageConfig
from .config import PointerGeneratorConfig as PointerGeneratorConfig
from .model import PointerGenerator as PointerGenerator
