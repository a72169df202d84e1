from .config import BASE as BASE
from .config import LARGE as LARGE
from .config import TransformerConfig as TransformerConfig
from .gaps import GapConfig as GapConfig
from .gaps import make_gaps as make_gaps
from .gaps import select_gaps as select_gaps
from .transformer import Transformer as Transformer
