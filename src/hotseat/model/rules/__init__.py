"""What a resource must satisfy beyond the types of its fields.

Every rule yields the dotted path of a field and a message that ends with the cure.
"""

import re

from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Function
from hotseat.model.groups import MAIN, MAX_TOOLBOXES, Group
from hotseat.model.hibernations import Hibernation
from hotseat.model.keys import parse_tenant
from hotseat.model.pools import Pool
from hotseat.model.resources import Resource
from hotseat.model.rules.functions import (
    check_function,
)
from hotseat.model.rules.pools import check_pool
from hotseat.model.rules.terms import Mistakes
from hotseat.model.text import quoted

SEAT_IS_FIXED = "cannot be changed; declare a Hibernation of another name, or delete this one first"


def mistakes(resource: Resource) -> Mistakes:
    """What is wrong with a resource by itself. Hosts, prefixes and the like must be canonical."""
    if isinstance(resource, Pool):
        yield from check_pool(resource.spec)
    elif isinstance(resource, Function):
        yield from check_function(resource.spec)
    elif isinstance(resource, Group):
        yield from _group(resource)
    else:
        try:
            parse_tenant(resource.spec.seat.tenant.encode(errors="surrogatepass"))
        except ValueError as error:
            yield "spec.seat.tenant", f"{error}; write it as its requests name it"


def check_change(old: Resource, new: Resource) -> None:
    """Raises InvalidInput if a stored resource may not become this one."""
    if isinstance(old, Hibernation) and isinstance(new, Hibernation) and old.seat != new.seat:
        raise InvalidInput(f"{new.title}: spec.seat: {SEAT_IS_FIXED}")


def _group(group: Group) -> Mistakes:
    names = [toolbox.name for toolbox in group.spec.toolboxes]
    if len(names) > MAX_TOOLBOXES:
        yield "spec.toolboxes", f"has {len(names)}; a group has at most {MAX_TOOLBOXES}"
        return
    for index, name in enumerate(names):
        field = f"spec.toolboxes[{index}].name"
        if name == MAIN or re.fullmatch(r"agent-[0-9]+", name):
            yield field, f"{quoted(name)} is kept for an agent; choose another name"
        elif name in names[:index]:
            yield field, f"another toolbox is called {quoted(name)}; give each its own name"
    if group.spec.fork_of == group.metadata.name:
        yield "spec.forkOf", "a group cannot be a copy of itself; name another, or remove it"
