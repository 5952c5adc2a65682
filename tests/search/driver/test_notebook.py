"""`run` in a real Jupyter kernel, and in a thread."""

import io
import sys
import threading

from jupyter_client.manager import KernelManager

from search.terminal import diverting_output
from tests import tiny

CELL = """
import sys
sys.modules["ipywidgets"] = None
from search import run
result = run({data!r}, space={space!r}, trials=1, out={out!r})
print("rows:", len(result.query("FROM trials")))
"""


def test_a_cell_shows_progress_keeps_its_output_and_can_query(trees, tmp_path):
    space, messages = tiny.write_space(tmp_path, head="exg"), []
    kernel = KernelManager(connection_file=str(tmp_path / "kernel.json"), ip="127.0.0.1")
    kernel.start_kernel()
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        cell = CELL.format(data=str(trees), space=str(space), out=str(tmp_path / "run"))
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=600)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel()
    assert reply["content"]["status"] == "ok", reply["content"]
    assert {message["msg_type"] for message in messages} == {"status", "execute_input", "stream"}
    text = "".join(message["content"].get("text", "") for message in messages)
    assert text.index("Split:") < text.index("trial 0") and "rows: 1" in text
    assert "\x1b" not in text


def test_a_search_in_a_thread_leaves_the_main_threads_prints_alone(capsys):
    log, inside, done = io.StringIO(), threading.Event(), threading.Event()

    def search():
        with diverting_output(log, helper_threads="ray_"):
            print("from the search")
            inside.set()
            done.wait()

    thread = threading.Thread(target=search)
    thread.start()
    inside.wait()
    print("from the user")
    helper = threading.Thread(target=lambda: print("from Ray", file=sys.stderr), name="ray_logs")
    helper.start()
    helper.join()
    done.set()
    thread.join()
    assert capsys.readouterr() == ("from the user\n", "")
    assert log.getvalue() == "from the search\nfrom Ray\n"
