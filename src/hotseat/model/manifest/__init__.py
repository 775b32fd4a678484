"""Reading manifests into resources.

Bytes become nodes that remember their lines (`yaml_syntax`, `json_syntax`, `nodes`), nodes become
model values (`conversion`, `scalars`), values get one spelling (`canonical`), and `documents`
checks them against the rules. `files` does the same for files and folders.
"""

from hotseat.model.manifest.documents import ANY_KIND, read
from hotseat.model.manifest.files import manifest_files, read_paths
from hotseat.model.manifest.nodes import MAX_MANIFEST_BYTES
from hotseat.model.manifest.report import Declared

__all__ = ["ANY_KIND", "MAX_MANIFEST_BYTES", "Declared", "manifest_files", "read", "read_paths"]
