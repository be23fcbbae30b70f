"""Each command's options and function. The work is in `jobs`, loaded only when a command runs."""
