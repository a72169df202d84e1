"""One module for each subcommand of `sumlab`."""
