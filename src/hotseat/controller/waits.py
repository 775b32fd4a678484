"""Why a seat's requests wait, in words for whoever sent them and for `describe`."""

from hotseat.controller.loads import Loads
from hotseat.controller.pools import Pools
from hotseat.controller.seat_book import SeatBook, SeatState
from hotseat.controller.world import World
from hotseat.model.functions import Function
from hotseat.model.instances import Phase


def for_its_state(seat: SeatState, world: World, loads: Loads) -> str:
    """What a stateful seat waits for from the snapshot store, if anything."""
    instances = world.of_seat[seat.key]
    if world.serving(seat.key) or any(map(loads.running, instances)):
        return ""
    for attempt in seat.attempts:
        if attempt.stateful and not attempt.epoch:
            return "its snapshot is being looked up"
        if attempt.instance and attempt.epoch and seat.workspace.saved is None:
            return "its snapshot is being restored; try again, or raise queue.timeout"
    tenure = world.tenures.get(seat.key)
    if tenure is None or seat.attempts or any(i.alive_in(Phase.CLAIMED) for i in instances):
        return ""
    if not instances:
        return "its workspace is being saved"
    if any(instance.pid for instance in instances):
        return f"its last instance, {tenure.instance}, is still stopping, and is saved after that"
    return (
        f"its last instance, {tenure.instance}, is saving itself or cannot be reached; "
        "if its node is dead, force the pod's deletion"
    )


def for_its_group(seat: SeatState, function: Function, world: World) -> str:
    return (
        world.roll.bar(seat.key) if function.spec.stateful and not world.serving(seat.key) else ""
    )


def obstacle(seat: SeatState, function: Function, book: SeatBook, pools: Pools) -> str:
    """What stands in the way, that a router cannot know. Empty if it only takes its time."""
    spec, pool, stock = function.spec, function.pool, book.stock(seat)
    if spec.oneshot and stock.ticketed >= spec.scale.max:
        return f"{stock.ticketed} oneshot requests of this tenant already run; raise scale.max"
    if stock.recalled and stock.recalled == stock.serving:
        return f'pool "{pool}" is at maxInstances, and it is another tenant\'s turn; raise it'
    if any(attempt.waits for attempt in seat.attempts) and pools.full(pool):
        return f'pool "{pool}" is at maxInstances, so a seat must first give one up; raise it'
    if not stock.serving + stock.on_their_way and stock.draining >= spec.most_instances:
        if spec.stateful:
            return "its last instance still has requests open; end them, or lower drainTimeout"
        return "its instances are still draining, and count towards scale.max; raise it"
    return ""


def explanation(seat: SeatState, function: Function, book: SeatBook) -> str:
    """For a seat that has requests waiting."""
    spec, stock = function.spec, book.stock(seat)
    if seat.waiting_for:
        return seat.waiting_for
    if not (spec.limit and stock.serving):
        return "an instance is starting"
    busy = f"all its slots are taken, {spec.limit} in each of {stock.serving} instances"
    if stock.on_their_way:
        return f"{busy}; {stock.on_their_way} more are starting"
    if stock.serving + stock.draining >= spec.most_instances:
        return f"{busy}; raise {'' if spec.stateful else 'scale.max or '}concurrency"
    return busy
