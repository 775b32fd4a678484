"""Things that happen within one turn of the event loop. `inside` holds the loop meanwhile."""

from proxy.rig import GET, OK, post, request, sized


def test_a_response_that_comes_with_its_connections_end_is_passed_on(rig):
    caller, _ = rig.begin()
    [connection] = rig.proxy.connections - rig.proxy.callers
    rig.inside(lambda: (connection.data_received(OK), connection.eof_received()))
    assert caller.message().body == b"ok"


def test_a_websockets_last_message_that_comes_with_its_end_is_passed_on(rig):
    _, upstream = rig.tunnel()
    [connection] = rig.proxy.callers
    rig.inside(lambda: (connection.data_received(b"bye"), connection.eof_received()))
    assert upstream.rest() == b"bye"


def test_a_request_does_not_take_a_connection_that_closed_in_the_same_turn(rig):
    caller, upstream = rig.warm()
    rig.inside(lambda: (caller.send(post(0)), upstream.close()))
    assert rig.accept().head().line == b"POST / HTTP/1.1"


def test_a_request_does_not_take_bytes_from_before_it_for_its_response(rig):
    caller, upstream = rig.warm()
    rig.inside(lambda: (caller.send(GET), upstream.send(sized(5) + b"stray")))
    rig.accept().head()


def test_a_pipelined_response_is_held_back_by_the_unread_one_before_it(rig):
    caller, upstream = rig.begin(GET + request(target=b"/second"))
    [connection] = rig.proxy.callers
    flush = connection.flush

    def flush_into_a_full_socket():
        connection.flush = flush
        flush()
        connection.transport.write(bytes(20_000_000))

    connection.flush = flush_into_a_full_socket
    upstream.send(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    second = rig.accept()
    second.head()
    second.send(sized(10**12))
    second.flood(bytes(65536), rig.paused)
    assert rig.buffered_bytes() < 21_000_000
    caller.reset()
