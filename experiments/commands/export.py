"""sumlab export"""

from absl import flags

from sumlab.systems.models import model_path

from ..cli import launch
from . import shared_flags


def define(values: flags.FlagValues) -> None:
    text = "A trained PEGASUS's path, or a Hugging Face name or folder."
    flags.DEFINE_string("model", None, text, flag_values=values)
    flags.DEFINE_string("output", None, "A folder to write, new or empty.", flag_values=values)
    shared_flags.define_settings(values, "search.length_penalty=power")


def run(values: flags.FlagValues) -> None:
    from pegasus_gsg.hugging_face.export import export

    model = model_path(shared_flags.required(values, "model"))
    output = shared_flags.required_path(values, "output")
    export(model, output, shared_flags.read_settings(values))
    print(output)


if __name__ == "__main__":
    launch(__spec__)
