"""What every layer needs: configs, errors, files and their formats, and the Example."""
