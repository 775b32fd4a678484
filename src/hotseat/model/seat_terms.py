"""What the callers of one seat ask of its instances, where their dialect lets them."""

from msgspec.structs import replace

from hotseat.model.declared import Value
from hotseat.model.functions import Function, Scale


class SeatTerms(Value, frozen=True, kw_only=True):
    """An instance keeps the terms of its claim, so a seat with new ones replaces its instances.

    `text` means something only to whoever assigns the instance.
    """

    scale: Scale
    text: str = ""


def on_terms(function: Function, terms: SeatTerms | None) -> Function:
    """The function as one seat has it. Its own `scale.max` is the most that a caller may ask."""
    spec = function.spec
    if terms is None or spec.stateful or spec.oneshot:
        return function
    most = min(terms.scale.max, spec.scale.max)
    scale = replace(
        terms.scale, min=min(terms.scale.min, most), max=most, down_after=spec.scale.down_after
    )
    return replace(function, spec=replace(spec, scale=scale))
