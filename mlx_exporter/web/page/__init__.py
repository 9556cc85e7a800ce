"""What the status page says. Its templates hold only layout, as compiling them costs memory."""
