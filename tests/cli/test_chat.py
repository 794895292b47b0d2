"""The chat, typed at a terminal."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

import pytest
from api_models import END, write_scripted
from tiny_model import write_endless_model

UP, LEFT, CTRL_D = "\x1b[A", "\x1b[D", "\x04"
FIXTURE = Path(__file__).parents[1] / "fixtures" / "chat" / "conversation_v1.json"
ECHO = "{{ raise_exception('<' + messages[-1].content[-9:] + '>') }}"
MARKED = ["<think>", "Hm\x1b]0;x\x07", "</think>", "A **bo", "ld** `b`\n- c\x1b[2J", END]


class Chat:
    def __init__(self, command, env):
        self.keyboard, self.terminal = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.terminal)
        env = os.environ | {"TERM": "xterm", "LC_ALL": "C", "NO_COLOR": ""} | env
        self.process = subprocess.Popen(command, env=env, **streams)
        self.screen = b""

    def expect(self, pattern):
        while not (match := re.search(pattern, self.screen)):
            assert select.select([self.keyboard], [], [], 60)[0], self.screen
            self.screen += os.read(self.keyboard, 65536)
        self.screen = self.screen[match.end() :]
        return match

    def is_editing(self):
        return not termios.tcgetattr(self.terminal)[3] & termios.ICANON

    def type(self, keys):
        self.expect(rb"\x1b\[\?2004h> ")
        while not self.is_editing():
            assert self.process.poll() is None
        for byte in keys.encode():
            os.write(self.keyboard, bytes([byte]))
            if select.select([self.keyboard], [], [], 0)[0]:
                self.screen += os.read(self.keyboard, 65536)

    def say(self, line):
        """Types a message, and returns all that is shown before the prompt for the next."""
        self.type(line + "\n")
        return self.expect(rb"(?s)\?2004l(.*?)(?=\x1b\[\?2004h> )")[1].decode().replace("\r\n", "\n")

    def leave(self):
        self.type("/exit\n")
        assert self.process.wait(timeout=60) == 0


def saved(chats):
    return [json.loads(path.read_text()) for path in sorted(chats.glob("*.json"))]


def asked(conversation):
    return [turn["user"] for turn in conversation["turns"]]


def prefilled(screen):
    return int(re.search(r"prefill (\d+) tokens", screen)[1])


@pytest.fixture
def letters(babbler_model):
    """The arguments for replies of eight random letters."""
    return babbler_model, "-n", "8", "-c", "4096", "--temp", "5", "--min-p", "0", "-s", "1"


@pytest.fixture
def start(ridge, tmp_path, chats):
    started = []

    def start_chat(model, *flags, **env):
        started.append(Chat([ridge.path, "run", model, "--device", "cpu", "-t", "1", *flags], env))
        return started[-1]

    yield start_chat
    for chat in started:
        chat.process.kill()
        chat.process.wait()
        os.close(chat.keyboard)
        os.close(chat.terminal)


def test_ctrl_c_ends_a_reply_and_sigterm_the_chat(start, tmp_path, chats):
    chat = start(write_endless_model(tmp_path / "m"))
    for number in (signal.SIGINT, signal.SIGTERM):
        chat.type("Hi\n")
        chat.expect(b"aa")
        termios.tcflow(chat.terminal, termios.TCOOFF)  # so that the signal finds a write waiting
        time.sleep(0.1)
        chat.process.send_signal(number)
        time.sleep(0.1)
        termios.tcflow(chat.terminal, termios.TCOON)
    chat.expect(b"ridge: interrupted")
    assert chat.process.wait(timeout=60) == 1
    assert not chat.is_editing()
    assert [turn["assistant"][:2] for turn in saved(chats)[0]["turns"]] == ["aa", "aa"]


def test_lines_are_edited_recalled_continued_and_never_cut(start, tmp_path, babbler_model):
    (tmp_path / "echo.jinja").write_text(ECHO)
    chat = start(babbler_model, "--chat-template", tmp_path / "echo.jinja")
    for keys, received in (
        (f"é\t😀{LEFT}b", "é\tb😀"),
        (f"{UP}!", "é\tb😀!"),
        ("one\\\ntwo", "one\r\ntwo"),
        ("a\x1b\rb", "a\r\nb"),
        ('"""\nc\n\nd\n"""', "c\r\n\r\nd"),
        ("e\x1b[200~f\r\n\r\ng\rh\x01\x1b[201~i", "ef\r\n\r\ng\r\nh\ufffdi"),
        ("/usr/bin", "/usr/bin"),
        ("z" * 5000 + "end", "zzzzzzend"),
    ):
        chat.type(keys + "\n")
        assert chat.expect(rb"<([^<>]*)>")[1].decode() == received
    chat.type(CTRL_D)
    assert chat.process.wait(timeout=60) == 0


def test_ctrl_c_drops_what_is_typed(start, letters, chats):
    chat = start(*letters)
    chat.type("mistake")
    chat.expect(b"mistake")
    while Path(f"/proc/{chat.process.pid}/stat").read_text().split()[2] != "S":  # until it waits for a key
        time.sleep(0.01)
    chat.process.send_signal(signal.SIGINT)
    chat.say("meant")
    assert asked(saved(chats)[0]) == ["meant"]


def test_the_history_outlives_a_chat(start, letters, chats):
    first, second = start(*letters), start(*letters)
    first.say("é one\\\ntwo")
    second.say("three")
    start(*letters).say(UP + UP)
    assert sorted(map(asked, saved(chats))) == [["three"], ["é one\ntwo"], ["é one\ntwo"]]
    assert chats.stat().st_mode & 0o077 == 0
    assert (chats / "history").read_text().startswith("_HiStOrY_V2_\n")


def test_markdown_and_reasoning_are_styled_and_controls_are_not_obeyed(ridge, start, tmp_path, chats):
    model = write_scripted(tmp_path / "marked", MARKED)
    styled = start(model).say("Hi")
    assert styled.startswith("\x1b[2mHm\ufffd]0;x\ufffd\x1b[0m\n\n")
    assert "\n\nA \x1b[0;1mbold\x1b[0m \x1b[0;36mb\x1b[0m\n• c\ufffd[2J" in styled
    answer = "A **bold** `b`\n- c\ufffd[2J\n"
    plain = start(model, NO_COLOR="1").say("Hi")
    assert plain.startswith("[thinking]\nHm\ufffd]0;x\ufffd\n[end of thinking]\n\n" + answer) and "\x1b" not in plain
    assert ridge("run", model, "--device", "cpu", "--continue", "More").stdout == answer
    turn = {"user": "Hi", "reasoning": MARKED[1], "assistant": MARKED[3] + MARKED[4]}
    assert [conversation["turns"][0] for conversation in saved(chats)] == [turn, turn]


def test_slash_commands(start, letters, chats, tmp_path):
    notes, copy = tmp_path / "my notes.txt", tmp_path / "copy.json"
    notes.write_bytes(b"\xef\xbb\xbfa\r\nb")
    chat = start(*letters)
    assert all(f"/{name} " in chat.say("/help") for name in ("system", "file", "retry", "undo", "save", "load"))
    assert "no reply" in chat.say("/retry") and "no turn" in chat.say("/undo")
    assert "Did you mean /retry?" in chat.say("/retyr") and "takes FILE" in chat.say("/save")
    assert "No such file" in chat.say(f"/file {tmp_path}/absent")
    for line in ("/system Be brief.", f"/file '{notes}'", "Read", "Two"):
        chat.say(line)
    (before,) = saved(chats)
    assert before["system"] == "Be brief." and asked(before) == ["Read\n\nmy notes.txt:\na\nb", "Two"]
    assert prefilled(chat.say("/retry")) == 1
    (after,) = saved(chats)
    assert asked(after) == asked(before) and after["turns"][1] != before["turns"][1]
    assert re.search(r"(?s)2 turns.* of 4096 tokens.*3, with 24 tokens", chat.say("/stats"))

    chat.say(f"/save {copy}")
    assert copy.stat().st_mode & 0o077 == 0
    assert "left as it is" in chat.say(f"/save {notes}") and notes.read_bytes().endswith(b"a\r\nb")
    for line in ("/undo", "/clear", "Three", f"/load {copy}", "Four"):
        chat.say(line)
    assert list(map(asked, saved(chats))) == [asked(after)[:1], ["Three"], [*asked(after), "Four"]]
    assert json.loads(copy.read_text()) == after


def test_a_full_context_names_the_turns_that_it_drops(start, babbler_model, chats):
    chat = start(babbler_model, "-n", "8", "-c", "256")
    screens = [chat.say(f"Question {number}") for number in range(1, 9)]
    (full,) = [screen for screen in screens if "is full" in screen]
    assert "no longer sees turns 1 to 4:\n  1. Question 1\n" in full and "  4. Question 4\n" in full
    assert prefilled(full) <= 128
    assert "the context holds 256" in chat.say("z" * 300)
    assert len(saved(chats)[0]["turns"]) == 8 and saved(chats)[0]["dropped_turns"] == 4


def test_continue_needs_no_new_prefill_and_answers_alike(start, letters, chats, tmp_path):
    chat = start(*letters)
    chat.say("long " * 60)
    chat.leave()
    (path,) = chats.glob("*.json")
    first_turn = path.read_bytes()
    outcomes = []
    for flags in ([], ["--chat-cache", "0"]):
        path.write_bytes(first_turn)
        chat = start(*letters, "--continue", *flags)
        outcomes.append((prefilled(chat.say("Next")), saved(chats)))
        chat.leave()
    (cached, conversations), (uncached, same) = outcomes
    assert cached < 30 and uncached > 330 and conversations == same and len(same[0]["turns"]) == 2


def test_the_disk_is_bounded_or_left_alone(start, letters, chats, tmp_path):
    cache = tmp_path / "cache" / "ridge" / "chats"
    for flags in (["--no-save"], ["--chat-cache", "100kB"]):
        assert not chats.exists() and not cache.exists()
        chat = start(*letters, *flags)
        chat.say("long " * 100)
        chat.leave()
    assert 0 < sum(page.stat().st_size for page in cache.iterdir()) <= 100_000


def test_two_chats_on_one_conversation_both_keep_their_turns(start, letters, chats):
    first = start(*letters)
    first.say("One")
    start(*letters, "--continue").say("Two")
    first.say("Three")
    assert sorted(map(asked, saved(chats))) == [["One", "Three"], ["One", "Two"]]


@pytest.mark.parametrize("encoding, line_end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_version_1_is_read_and_written(ridge, letters, chats, encoding, line_end):
    chats.mkdir(parents=True)
    (chats / "a.json").write_text(FIXTURE.read_text(), encoding=encoding, newline=line_end)
    result = ridge("run", *letters, "--device", "cpu", "--continue", input="More")
    expected = json.loads(FIXTURE.read_text()) | {"model": str(letters[0])}
    expected["turns"].append({"user": "More", "assistant": result.stdout.strip()})
    assert (chats / "a.json").read_text() == json.dumps(expected, indent=2, ensure_ascii=False) + "\n"
    seen = '|system\nBe brief.|\n|user\nWhat is\n"café"?|\n|assistant\n<think>It is French.</think>Coffee ☕|\n'
    assert prefilled(result.stderr) == len((seen + "|user\nMore|\n|assistant\n").encode())


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("\n  ]\n}", "", "not JSON: parse error at line 18"),
        ('"version": 1', '"version": 2', "has version 2"),
        ("ridge-chat", "other", 'no "format"'),
        ('"Hello!"', "7", 'turn 1\'s "assistant" is not a string'),
        ('"user": "Hello",', "", 'turn 1 has no "user"'),
        ("4096", "[" * 10_000, "nests deeper"),
    ],
    ids=range(6),
)
def test_a_damaged_conversation_is_refused_and_left_untouched(ridge, start, letters, chats, old, new, cause):
    chats.mkdir(parents=True)
    path, damaged = chats / "a.json", FIXTURE.read_text().replace(old, new)
    path.write_text(damaged)
    result = ridge("run", *letters, "--continue", "More", check=False)
    assert result.returncode == 1 and str(path) in result.stderr and cause in result.stderr
    chat = start(*letters)
    assert cause in chat.say(f"/load {path}") and "prefill" in chat.say("Hi")
    assert path.read_text() == damaged


def is_saving(process, chats):
    with suppress(OSError):
        return any(os.readlink(fd).startswith(f"{chats}/") for fd in Path(f"/proc/{process.pid}/fd").iterdir())
    return False


def test_a_kill_during_a_save_loses_no_earlier_turn(ridge, start, letters, chats):
    chats.mkdir(parents=True)
    conversation = json.loads(FIXTURE.read_text())
    conversation["turns"][0]["user"] = "so that a save takes a while " * 200_000
    (chats / "a.json").write_text(json.dumps(conversation))
    for _ in range(50):
        earlier = saved(chats)[0]["turns"]
        chat = start(*letters, "--continue")
        chat.type("More\n")
        chat.expect(rb"prefill .*\n")
        while not is_saving(chat.process, chats) and not select.select([chat.keyboard], [], [], 0)[0]:
            pass
        chat.process.send_signal(signal.SIGSTOP)
        os.waitpid(chat.process.pid, os.WUNTRACED)
        caught = is_saving(chat.process, chats)
        chat.process.kill()
        chat.process.wait()
        assert saved(chats)[0]["turns"][: len(earlier)] == earlier
        if caught:
            break
    assert caught
    assert "Continuing" in ridge("run", *letters, "--device", "cpu", "--continue", "Again").stderr
