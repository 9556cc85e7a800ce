"""What the status page says. Its templates only lay that out, as compiling them costs memory."""
