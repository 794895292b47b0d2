"""Two replicas behind deploy/haproxy.cfg, with the official clients."""

import json
import os
import random
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import anthropic
import ollama
import openai
import pytest
from proxying import DEPLOY, HAPROXY, NameServer, Proxy
from serving import Server, wait_until
from tiny_model import write_endless_model

CHAT = "/v1/chat/completions"
ENDLESS = {"prompt": "a", "max_tokens": 60000, "stream": True}
WORDS = "the of and to in is that it for on with as was at by from this or an be".split()  # noqa: SIM905
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}


def words(seed, count):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


SYSTEM = words("system", 300) + ' "role": "assistant" \\'


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    if not HAPROXY:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("haproxy is missing: run tools/setup.sh test")
    return write_endless_model(tmp_path_factory.mktemp("replicas") / "model")


def start_replicas(stack, ridge, model, *flags):
    """Each on an address of its own, so that nothing else takes the port of one that has ended."""
    common = (model, "--device", "cpu", "-t", 1, "--heartbeat", "1h", *flags)
    return [stack.enter_context(Server(ridge.path, *common, "--host", f"127.0.13.{i}")) for i in (1, 2)]


@pytest.fixture(scope="module")
def shared(ridge, model):
    with ExitStack() as stack:
        replicas = start_replicas(stack, ridge, model)
        yield stack.enter_context(Proxy(replicas)), replicas


@pytest.fixture
def proxy(shared):
    return shared[0]


@pytest.fixture
def fleet(ridge, model):
    """Starts replicas with these flags, and a proxy, for a test that harms them."""
    with ExitStack() as stack:

        def start(*flags, **options):
            replicas = start_replicas(stack, ridge, model, *flags)
            return stack.enter_context(Proxy(replicas, **options)), dict(replica1=replicas[0], replica2=replicas[1])

        yield start


def replica_of(proxy, body, path=CHAT, headers=None):
    reply = proxy.request(path, {"max_tokens": 1, **body}, headers)
    assert reply.status == 200, reply.text
    return reply.headers["Ridge-Replica"]


# Each gives a function from a conversation's messages to the reply's text, the prompt's tokens, and those cached.


def openai_chat(url):
    client = openai.OpenAI(base_url=url + "/v1", api_key="k", max_retries=0)

    def ask(messages):
        system = {"role": "system", "content": SYSTEM}
        reply = client.chat.completions.create(model="m", messages=[system, *messages], max_tokens=3)
        usage = reply.usage
        return reply.choices[0].message.content, usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens

    return ask


def openai_responses(url):
    client = openai.OpenAI(base_url=url + "/v1", api_key="k", max_retries=0)

    def ask(messages):
        given = messages if len(messages) > 1 else messages[0]["content"]
        reply = client.responses.create(model="m", instructions=SYSTEM, input=given, max_output_tokens=3, store=False)
        return reply.output_text, reply.usage.input_tokens, reply.usage.input_tokens_details.cached_tokens

    return ask


def anthropic_messages(url):
    """As Claude Code asks: streamed, with a first line that changes, and a cache mark on the last message alone."""
    client = anthropic.Anthropic(base_url=url, api_key="k", max_retries=0)

    def ask(messages):
        billing = f"x-anthropic-billing-header: cch={len(messages)};"
        system = [{"type": "text", "text": text} for text in (billing, SYSTEM)]
        marked = user([{"type": "text", "text": messages[-1]["content"], "cache_control": {"type": "ephemeral"}}])
        with client.messages.stream(
            model="m", system=system, messages=[*messages[:-1], marked], max_tokens=3
        ) as stream:
            reply = stream.get_final_message()
        cached = reply.usage.cache_read_input_tokens
        return reply.content[0].text, reply.usage.input_tokens + cached, cached

    return ask


def ollama_chat(url):
    client = ollama.Client(host=url)

    def ask(messages):
        reply = client.chat("m", [{"role": "system", "content": SYSTEM}, *messages], options={"num_predict": 3})
        return reply.message.content, reply.prompt_eval_count, None

    return ask


def counter(replicas, name):
    texts = (each.request("/metrics").text for each in replicas)
    return [float(re.search(rf"^ridge_{name}_total\S* (\S+)", text, re.MULTILINE)[1]) for text in texts]


def converse(ask, replicas, seed, conversations=10, turns=4):
    """The share of follow-up turns that found all of the turn before in the cache, and each replica's share of work.

    All start with the same system prompt and example, and take their turns in a random order.
    """
    histories = [[user("An example?"), assistant("Yes.")] if i % 2 else [] for i in range(conversations)]
    lengths, hits = {}, []
    order = list(range(conversations)) * turns
    random.Random(1).shuffle(order)
    before = counter(replicas, "generated_tokens")
    for index in order:
        history = histories[index]
        history.append(user(words(f"{seed} {index} {len(history)}", 30)))
        cached_before = sum(counter(replicas, "cached_tokens"))
        text, prompt, cached = ask(history)
        if cached is None:  # Ollama's API does not say
            cached = sum(counter(replicas, "cached_tokens")) - cached_before
        if index in lengths:
            # The last few tokens open the model's turn, which the template writes otherwise in a history.
            hits.append(cached >= lengths[index] - 4)
        lengths[index] = prompt
        history.append(assistant(text))
    work = [after - start for after, start in zip(counter(replicas, "generated_tokens"), before, strict=True)]
    print(f"{sum(hits)} of {len(hits)} follow-up turns hit; tokens by replica {work}")
    return sum(hits) / len(hits), [each / sum(work) for each in work]


@pytest.mark.parametrize("client", [openai_chat, openai_responses, anthropic_messages, ollama_chat])
def test_follow_up_turns_find_their_prefix(shared, client):
    proxy, replicas = shared
    hits, shares = converse(client(proxy.url), replicas, client.__name__)
    assert hits >= 0.9 and min(shares) >= 0.25


def test_round_robin_loses_prefixes(shared):
    def round_robin(text):
        return re.sub(r"(?m)^ +stick .*\n", "", text).replace("balance leastconn", "balance roundrobin")

    with Proxy(shared[1], round_robin) as proxy:
        hits, _ = converse(openai_chat(proxy.url), shared[1], "control")
    assert hits < 0.7


def stays(proxy, bodies, **options):
    """Whether one replica answers them all. Unrecognised requests would take the idle replicas in turn."""
    return len({replica_of(proxy, body, **options) for body in bodies}) == 1


def turns_of(first, count=4):
    messages = [user(first)]
    for turn in range(count):
        yield list(messages)
        messages += [assistant(f"Reply {turn}"), user(f"Question {turn}")]


def test_unrelated_requests_take_the_replicas_in_turn(proxy):
    assert not stays(proxy, [{"messages": [user("The same")]}] * 4)


def test_an_agent_stays_through_its_tool_calls(proxy):
    tools = [{"type": "function", "function": {"name": "read", "description": SYSTEM, "parameters": SCHEMA}}]
    messages, bodies = [user("Read it")], []
    for step in range(4):
        bodies.append({"tools": tools, "tool_choice": "none", "messages": list(messages)})
        call = {"id": f"call_{step}", "type": "function", "function": {"name": "read", "arguments": '{"text": "x"}'}}
        messages.append({"content": None, "tool_calls": [call], "role": "assistant"})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": f'{{"line": {step}}}'})
    assert stays(proxy, bodies)


def test_edited_and_repeated_turns_stay(proxy):
    first, second, third = turns_of("Edits", 3)
    edits = [[*third[:-1], user("Other")], [*second[:-1], user("Earlier")], [*third, assistant("Begun")]]
    assert stays(proxy, [{"messages": each} for each in (first, second, second, third, *edits)])


def test_a_client_that_adds_to_the_last_message_alone_stays_from_its_second_turn(proxy):
    bodies = [{"messages": [*each[:-1], user(f"Found: {len(each)}")]} for each in turns_of("Retrieval", 6)]
    assert stays(proxy, bodies[1:])


def test_a_header_names_a_conversation_without_messages(proxy):
    bodies = [{"prompt": "a" * length} for length in range(1, 5)]
    assert stays(proxy, bodies, path="/v1/completions", headers={"Ridge-Conversation": "story"})


@pytest.mark.parametrize(("padding", "message"), [(900_000, 0), (2_500_000, 0), (2_500_000, 1), (2_500_000, 4)])
def test_large_bodies_pass_and_stay(proxy, padding, message):
    """HAProxy reads one MiB. The padding is in a field that the model never sees, of a message that turns share."""
    bodies = [{"messages": each} for each in turns_of(f"Large {padding} {message}", 5)]
    bodies[-1]["messages"][message]["padding"] = 'Several words and a "quote". ' * (padding // 31)
    assert stays(proxy, bodies)


def test_a_stored_response_is_asked_of_the_replica_that_has_it(proxy):
    client = openai.OpenAI(base_url=proxy.url + "/v1", api_key="k", max_retries=0)
    options = {"model": "m", "max_output_tokens": 2}
    response = client.responses.create(input="Stored", **options)
    for _ in range(3):
        events = list(client.responses.create(input="More", previous_response_id=response.id, stream=True, **options))
        response = events[-1].response
    for _ in range(2):
        client.responses.create(input=[{"type": "item_reference", "id": response.output[0].id}, user("On")], **options)
    assert [client.responses.retrieve(response.id).id for _ in range(2)] == [response.id] * 2
    client.responses.delete(response.id)


@pytest.mark.parametrize(
    "body",
    [b"", b"]", b'"', b"\xff\0{", b'{"messages": [{"content": "\\', b'{"messages": [1, "a", []]}', b"[" * 900_000],
    ids=lambda body: repr(body[:20]),
)
def test_the_replica_judges_a_bad_body(proxy, body):
    reply = proxy.request(CHAT, body)
    assert reply.status == 400 and json.loads(reply.text)["error"]["message"]


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_cancels_its_request(shared, stream):
    proxy, replicas = shared
    left = sum(" 499 " in line for each in replicas for line in each.log().splitlines())
    connection = proxy.connect()
    connection.request("POST", "/v1/completions", json.dumps({**ENDLESS, "stream": stream}))
    wait_until(lambda: sum(each.stats()["running"] for each in replicas) == 1)
    if stream:
        assert connection.getresponse().readline().startswith(b"data: ")
    connection.close()
    wait_until(lambda: sum(" 499 " in line for each in replicas for line in each.log().splitlines()) > left)


def test_new_requests_succeed_when_a_replica_is_killed_under_load(fleet):
    proxy, replicas = fleet()
    killed, done, served = threading.Event(), threading.Event(), []

    def talk(client):
        """Replies that are not streamed survive even if they were under way."""
        for conversation in range(1 << 30):
            for messages in turns_of(f"{client} {conversation}"):
                if done.is_set():
                    return
                late = killed.is_set()
                served.append((late, replica_of(proxy, {"messages": messages, "max_tokens": 20, "stream": late})))

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(talk, client) for client in range(8)]

        def wait_for(condition):
            wait_until(lambda: condition(Counter(list(served))) or any(each.done() for each in clients))

        try:
            wait_for(lambda count: min(count[False, name] for name in replicas) >= 20)
            replicas["replica1"].kill()
            killed.set()
            wait_for(lambda count: count[True, "replica2"] >= 200 and proxy.healthy() == {"replica2"})
        finally:
            done.set()
        for each in clients:
            each.result()
    print(Counter(served), proxy.retries(), "retries")
    assert proxy.retries() > 0


def test_a_conversation_moves_once_and_stays_when_its_replica_returns(proxy):
    first, *later = ({"messages": each} for each in turns_of("Moving", 6))
    home = replica_of(proxy, first)
    proxy.command(f"set server replicas/{home} state maint")
    moved = replica_of(proxy, later[0])
    proxy.command(f"set server replicas/{home} state ready")
    wait_until(lambda: len(proxy.healthy()) == 2)
    assert moved != home and {replica_of(proxy, body) for body in later[1:]} == {moved}


def test_a_full_replica_passes_a_turn_to_the_other(fleet):
    proxy, replicas = fleet("--parallel", 1, "--max-queue", 0)
    first, second = ({"messages": each} for each in turns_of("Full", 2))
    home = replica_of(proxy, first)
    with replicas[home].open("/v1/completions", ENDLESS) as busy:
        busy.readline()
        assert replica_of(proxy, second) != home


@pytest.mark.parametrize("notice", ["0s", "1h"])
def test_a_drained_replica_finishes_its_streams(fleet, notice):
    proxy, replicas = fleet("--parallel", 1, "--drain", "1h", "--drain-notice", notice)
    leaving = replicas["replica1"]
    named = {"Ridge-Conversation": "drained"}
    proxy.command("set server replicas/replica2 state drain")
    # The endless reply holds the stream in the queue until the proxy has given the replica up.
    with leaving.open("/v1/completions", ENDLESS) as ahead:
        ahead.readline()
        with proxy.open("/v1/completions", {**ENDLESS, "max_tokens": 50}, named) as stream:
            assert stream.headers["Ridge-Replica"] == "replica1"
            proxy.command("set server replicas/replica2 state ready")
            leaving.process.terminate()
            wait_until(lambda: proxy.rows()["replica1"]["status"].startswith("DOWN"))
            assert replica_of(proxy, {"prompt": "a"}, "/v1/completions", named) == "replica2"
            ahead.close()
            text = stream.read().decode()
    events = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]
    assert "".join(event["choices"][0]["text"] for event in events) == "a" * 50 and text.endswith("[DONE]\n\n")
    if notice == "0s":
        assert leaving.process.wait() == 0
    else:
        assert leaving.request("/health").status == 503
        assert leaving.json("/v1/completions", {"prompt": "a", "max_tokens": 1})
        for each in replicas.values():
            each.kill()


def test_a_server_ends_by_itself_after_its_notice(serve, model):
    server = serve(model, "--device", "cpu", "--drain-notice", "100ms")
    server.stop()
    assert server.log().index("draining") < server.log().index("stopping")


def test_with_no_replica_the_error_is_one_that_clients_read(fleet):
    proxy, replicas = fleet()
    for each in replicas.values():
        each.kill()
    wait_until(lambda: not proxy.healthy())
    with pytest.raises(openai.InternalServerError, match="no replica can take"):
        openai_chat(proxy.url)([user("Anyone?")])


def test_replicas_are_found_by_name_as_in_a_cluster(ridge, model):
    common = (ridge.path, model, "--device", "cpu", "-t", 1)
    with (
        Server(*common, "--host", "127.0.13.1") as first,
        Server(*common, "--host", "127.0.13.2", "--port", first.port) as second,
        NameServer([first.host, second.host]) as names,
    ):
        env = {"RIDGE_SERVICE": f"replicas.test:{first.port}", "RIDGE_NAMESERVER": names.endpoint}
        with Proxy([first, second], env=env) as proxy:
            assert not stays(proxy, [{"messages": [user("New")]}] * 4)
            assert stays(proxy, [{"messages": each} for each in turns_of("Found")])


def test_the_manifest_starts_a_server_that_knows_the_proxy_s_name(ridge, model):
    manifest = (DEPLOY / "kubernetes.yaml").read_text()
    flags = [flag for flag in re.findall(r"(?m)^ +- (--\S+)$", manifest) if not flag.startswith(("--host", "--device"))]
    with Server(ridge.path, model, "--device", "cpu", *flags) as server:
        names = ("ridge:8080", "ridge.default.svc.cluster.local:8080", "other:8080")
        assert [server.request("/health", headers={"Host": name}).status for name in names] == [200, 200, 403]
        server.kill()
