"""Where the code runs: devices, hosts, signals, compiled programs and progress."""
