"""What Fission's environment images expect of their pod."""

PORT = 8888

# The agent fills them as `code`, `secrets` and `configs` of the instance's folder.
MOUNTS = (
    {"name": "hotseat-code", "mountPath": "/userfunc"},
    {"name": "hotseat-control", "mountPath": "/secrets", "subPath": "secrets", "readOnly": True},
    {"name": "hotseat-control", "mountPath": "/configs", "subPath": "configs", "readOnly": True},
)
