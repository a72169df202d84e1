"""sumlab check_device"""

from absl import flags

from ..cli import launch


def define(values: flags.FlagValues) -> None:
    text = "The results file to write."
    flags.DEFINE_string("output", "device-check.json", text, flag_values=values)


def run(values: flags.FlagValues) -> None:
    import jax

    for device in jax.local_devices():
        print(device.device_kind)


if __name__ == "__main__":
    launch(__spec__)
