import pytest
from h2.settings import SettingCodes

from collector.protocols.limits import MAX_OPEN
from tests.protocols.wire import COMPRESS, Http2, body, calls, cut, outcomes, parts, play, reasons, sse, whole


def test_requests_after_the_first_keep_their_headers():
    peers = Http2()
    for n in range(5):
        peers.call(n)
    assert [
        (call.request.host, call.request.path, call.request.headers["x-call"], call.head.headers["x-call"])
        for call in calls(play(peers.script))
    ] == [("api.test", "/v1/messages", str(n), str(n)) for n in range(5)]


@pytest.mark.parametrize("size", [1, 10, 65536])
def test_interleaved_streams_with_padding_priority_and_continuation_are_told_apart(size):
    peers, long = Http2(), "~" * 11_000
    streams = [peers.request(body(0), [("x-long", long)]), peers.request(body(1), priority_weight=7)]
    for stream in reversed(streams):
        peers.answer(stream)
    for at in range(0, len(sse(0)), 25):
        for n, stream in enumerate(streams):
            peers.data(peers.server, stream, sse(n)[at : at + 25], pad_length=at)
    peers.server.end_stream(streams[0])
    peers.server.send_headers(streams[1], [("trailer", "yes")], end_stream=True)
    peers.flush()
    messages = play(cut(peers.script, size))
    assert (outcomes(messages), reasons(messages)) == (whole(0, 1), [])
    assert calls(messages)[0].request.headers["x-long"] == long


@pytest.mark.parametrize("table_size", [0, 100, 65536])
def test_the_header_table_may_change_its_size(table_size):
    peers = Http2()
    peers.call(0)
    for peer in (peers.client, peers.server):
        peer.update_settings({SettingCodes.HEADER_TABLE_SIZE: table_size})
    peers.flush()
    headers = {f"x-{i}": str(i) * 300 for i in range(20)}
    for _ in range(2):
        peers.request(b"{}", headers.items())
    assert [call.request.headers for call in calls(play(peers.script))[1:]] == [headers, headers]


def test_a_pushed_reply_is_ignored_but_its_headers_enter_the_table():
    peers = Http2()
    stream = peers.request(b"{}")
    pushed = [(":method", "GET"), (":scheme", "https"), (":authority", "a"), (":path", "/p"), ("x-a", "b")]
    peers.server.push_stream(stream, 2, pushed)
    peers.answer(2, [])
    peers.answer(stream, [], status=103)
    peers.answer(stream, [("x-a", "b")], status=429)
    [call] = calls(play(peers.script))
    assert (call.head.status, call.head.headers) == (429, {"x-a": "b"})


def test_resets_and_goaway_end_only_their_own_streams():
    peers = Http2()
    streams = [peers.request(body(n)) for n in range(4)]
    peers.client.reset_stream(streams[0])
    peers.server.reset_stream(streams[1])
    peers.flush()
    peers.server.close_connection(last_stream_id=streams[2])
    peers.flush()
    errors = [call.error for call in calls(play(peers.script, close=False))]
    assert errors == ["reset by the client", "reset by the server", "still open", "refused by the server"]


@pytest.mark.parametrize("coding", COMPRESS)
def test_a_connection_joined_late_gives_its_calls_without_the_old_headers(coding):
    peers = Http2()
    peers.call(0, coding)
    messages = play([(False, b"the tail of an earlier reply"), *peers.call(1, coding), *peers.call(2, coding)])
    assert outcomes(messages) == whole(1, 2)
    assert [(call.request.method, call.request.host) for call in calls(messages)] == [("POST", "")] * 2


def test_a_request_whose_headers_were_lost_is_known_by_its_body():
    peers = Http2()
    peers.call(0)
    before = list(peers.script)
    (_, headers), *rest = peers.call(1)
    messages = play([*before, (True, len(headers)), *rest])
    assert outcomes(messages) == whole(0, 1)
    assert calls(messages)[1].request.method == ""


def test_a_hole_inside_one_frame_spares_the_other_streams():
    peers = Http2()
    streams = [peers.request(body(n)) for n in range(2)]
    for n, stream in enumerate(streams):
        peers.answer(stream)
        peers.data(peers.server, stream, sse(n), end_stream=True)
    frame, at = peers.script[-3][1], 9 + len(sse(0)) // 3
    peers.script[-3:-2] = [(False, frame[:at]), (False, 10), (False, frame[at + 10 :])]
    assert outcomes(play(peers.script)) == [(body(0), parts(0)[:1], "bytes lost"), *whole(1)]


def test_where_replies_are_never_seen_old_streams_are_let_go():
    frames = [b"\0\0\1\1\5" + (2 * n + 1).to_bytes(4, "big") + b"\x83" for n in range(MAX_OPEN + 5)]
    errors = [call.error for call in calls(play([(True, frame) for frame in frames], close=False))]
    assert errors == ["reply not seen"] * 5 + ["still open"] * MAX_OPEN
