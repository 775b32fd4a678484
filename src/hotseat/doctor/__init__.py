"""The checks of `hotseat doctor`. Each tries the real thing, and leaves nothing behind."""
