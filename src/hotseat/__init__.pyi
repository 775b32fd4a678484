from hotseat.client.public import *  # noqa: F403

__version__: str
