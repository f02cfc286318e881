"""The steps that algorithms are written with. Each runs on every device, and past its memory."""
