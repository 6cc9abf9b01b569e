"""Mocks of the providers. Each checks a request against its SDK's types, and refuses what the service refuses.

Each signs the reasoning of its replies, and wants it back as the service does.
"""

import copy
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from ollama._types import ChatRequest as OllamaRequest
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from openrouter.components import ChatRequestTypedDict

from suites.sdk_types import fault

KEY = "key-of-the-mock-0123456789"


@dataclass
class Say:
    """A reply. `breaks` is `end` if the stream stops half way, `socket` if the connection does, or an event."""

    text: str = ""
    calls: list = field(default_factory=list)
    is_cut: bool = False
    usage: dict | None = None
    breaks: str | dict | None = None


@dataclass
class Refuse(Exception):
    body: object
    status: int = 400
    headers: dict = field(default_factory=dict)


def require(holds, message):
    if not holds:
        raise Refuse({"error": {"type": "invalid_request_error", "message": message}})


def conform(body, kind):
    wrong = fault(body, kind)
    require(not wrong, wrong)


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


class Service(ThreadingHTTPServer):
    """`script` is a list of replies, whose last is repeated. `refused` has what the service itself turned away."""

    request_queue_size = 64
    key_header = ("authorization", f"Bearer {KEY}")
    content_type = "text/event-stream"

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.seen, self.refused = script, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def answer(self, path, headers, body):
        try:
            require(path == self.path, f"no route {path}")
            require(headers.get(self.key_header[0]) == self.key_header[1], "wrong key")
            self.check(copy.deepcopy(body), headers)
        except Refuse as refusal:
            self.refused.append(refusal.body)
            raise
        self.seen.append(body)
        say = self.script[min(len(self.seen), len(self.script)) - 1]
        if isinstance(say, Refuse):
            raise say
        events = list(self.stream(say, f"r{len(self.seen)}"))
        if say.breaks:
            events = events[:-2] + ([say.breaks] if isinstance(say.breaks, dict) else [])
        return "".join(map(self.frame, events)).encode(), say.breaks == "socket"

    def frame(self, event):
        return (f"event: {event['type']}\n" if "type" in event else ": busy\n\n") + f"data: {json.dumps(event)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            (content, is_lost), status = self.server.answer(self.path, self.headers, body), 200
            headers = {"content-type": self.server.content_type}
        except Refuse as refusal:
            content, is_lost, status = json.dumps(refusal.body).encode(), False, refusal.status
            headers = {"content-type": "application/json", **refusal.headers}
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content) + 99 * is_lost}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Chat(Service):
    """OpenAI's and Azure's Chat Completions, with a reasoning model. The other services differ from it."""

    path, types, length = "/v1/chat/completions", CompletionCreateParamsStreaming, "max_completion_tokens"

    def check(self, body, _):
        if self.length == "max_completion_tokens":
            unsupported = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            require("max_tokens" not in body, unsupported)
        require(self.length in body, "the reply would have no limit")
        require(body["stream_options"] == {"include_usage": True}, "no usage would be sent")
        unanswered = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in unanswered, "a result of no call")
                unanswered.remove(message["tool_call_id"])
                continue
            require(not unanswered, "a call has no result")
            require(message["content"] or message.get("tool_calls"), "an empty message")
            if calls := message.get("tool_calls"):
                unanswered = [call["id"] for call in calls]
                require(all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls), "arguments")
                self.take_back(message, calls[0]["id"].split("_")[0])
            elif message["role"] == "assistant":
                for name in ("reasoning_content", "reasoning", "reasoning_details"):
                    message.pop(name, None)
        require(not unanswered, "a call has no result")
        conform(body, self.types)

    def take_back(self, message, mark):
        """Checks and removes the fields that only this service knows."""

    def thoughts(self, mark):
        return []

    def calls(self, say, mark):
        for index, (name, arguments) in enumerate(say.calls):
            yield {
                "index": index,
                "id": f"{mark}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": ""},
            }
            yield from ({"index": index, "function": {"arguments": half}} for half in halves(arguments))

    def stream(self, say, mark):
        head = {"id": mark, "object": "chat.completion.chunk", "created": 1, "model": "m"}
        deltas = [*self.thoughts(mark), *({"content": half} for half in halves(say.text))]
        deltas += [{"tool_calls": [call]} for call in self.calls(say, mark)]
        reason = "length" if say.is_cut else "tool_calls" if say.calls else "stop"
        chunks = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
        chunks.append(
            head
            | {"choices": [], "usage": say.usage or {"prompt_tokens": 900, "completion_tokens": 9, "total_tokens": 909}}
        )
        if self.calls.__func__ is Chat.calls:
            list(map(ChatCompletionChunk.model_validate, chunks))
        return chunks


class Azure(Chat):
    path, key_header = "/openai/v1/chat/completions", ("api-key", KEY)

    def stream(self, say, mark):
        return [{"id": "", "choices": [], "prompt_filter_results": [{"prompt_index": 0}]}, *super().stream(say, mark)]


class DeepSeek(Chat):
    length, name = "max_tokens", "reasoning_content"

    def thoughts(self, mark):
        return [{self.name: half, "content": None} for half in halves(f"thought {mark}")]

    def take_back(self, message, mark):
        require(
            message.pop(self.name, None) == f"thought {mark}",
            f"The `{self.name}` in the thinking mode must be passed back",
        )


class Vllm(DeepSeek):
    name = "reasoning"


class Gemini(Chat):
    """It sends each call whole and with no index, and signs only the first."""

    length = "max_tokens"

    def calls(self, say, mark):
        for index, (name, arguments) in enumerate(say.calls):
            signed = {} if index else {"extra_content": {"google": {"thought_signature": mark}}}
            yield {
                "id": f"{mark}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
                **signed,
            }

    def take_back(self, message, mark):
        signed = message["tool_calls"][0].pop("extra_content", None)
        require(signed == {"google": {"thought_signature": mark}}, "Function call is missing a thought_signature")


class OpenRouter(Chat):
    length, types = "max_tokens", ChatRequestTypedDict

    def thoughts(self, mark):
        block = {"type": "reasoning.text", "index": 0}
        pieces = [
            {"reasoning": half, "reasoning_details": [block | {"text": half}]} for half in halves(f"thought {mark}")
        ]
        return [*pieces, {"reasoning_details": [block | {"signature": mark}]}]

    def take_back(self, message, mark):
        whole = {"type": "reasoning.text", "index": 0, "text": f"thought {mark}", "signature": mark}
        require(message.get("reasoning_details") == [whole], "Invalid `signature` in `thinking` block")


class Responses(Service):
    path = "/v1/responses"

    def check(self, body, _):
        conform(body, ResponseCreateParamsStreaming)
        require(body["max_output_tokens"] >= 16, "max_output_tokens is below the minimum")
        require(body.get("store") is False, "the conversation would be stored")
        require(all(tool["strict"] is False for tool in body.get("tools", [])), "a schema that is not strict")
        items = body["input"]
        ids = [
            [item["call_id"] for item in items if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        ]
        require(ids[0] == ids[1], "No tool output found for function call")
        for item, after in zip(items, [*items[1:], {}], strict=True):
            if item.get("type") == "reasoning":
                require(
                    item.get("encrypted_content") == item["id"][3:], "Items are not persisted when `store` is false"
                )
                require(after.get("id"), "'reasoning' was provided without its required following item")
            elif item.get("type") == "function_call":
                reasoning = f"rs_{item['call_id'].split('_')[0]}"
                require(
                    any(other.get("id") == reasoning for other in items),
                    "provided without its required 'reasoning' item",
                )

    def stream(self, say, mark):
        status = "incomplete" if say.is_cut else "completed"
        items = [{"type": "reasoning", "id": f"rs_{mark}", "summary": [], "encrypted_content": mark}]
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            phase = "commentary" if say.calls else "final_answer"
            items.append(
                {
                    "type": "message",
                    "id": f"msg_{mark}",
                    "role": "assistant",
                    "status": status,
                    "content": content,
                    "phase": phase,
                }
            )
        for index, (name, arguments) in enumerate(say.calls):
            items.append(
                {
                    "type": "function_call",
                    "id": f"fc_{mark}{index}",
                    "call_id": f"{mark}_{index}",
                    "name": name,
                    "arguments": arguments,
                    "status": status,
                }
            )
        yield {"type": "response.created", "response": {"usage": None}}
        yield from ({"type": "response.output_text.delta", "delta": half} for half in halves(say.text))
        yield from ({"type": "response.output_item.done", "item": item} for item in items)
        details = {"reason": "max_output_tokens"} if say.is_cut else None
        usage = say.usage or {"input_tokens": 900, "output_tokens": 9}
        yield {
            "type": f"response.{status}",
            "response": {"output": items, "incomplete_details": details, "usage": usage},
        }


class Anthropic(Service):
    path, key_header = "/v1/messages", ("x-api-key", KEY)

    def check(self, body, headers):
        conform(body, MessageCreateParamsStreaming)
        require(headers["anthropic-version"] == "2023-06-01", "anthropic-version: header is required")
        require(
            json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control may be provided"
        )
        require(body["messages"][0]["role"] == body["messages"][-1]["role"] == "user", "the user speaks first and last")
        unanswered = []
        for message in body["messages"]:
            blocks = message["content"]
            require(
                blocks and all(block["text"].strip() for block in blocks if block["type"] == "text"),
                "content must be non-empty",
            )
            require(
                [block.get("tool_use_id") for block in blocks[: len(unanswered)]] == unanswered,
                "tool_use without tool_result",
            )
            if unanswered := [block["id"] for block in blocks if block["type"] == "tool_use"]:
                mark = unanswered[0].split("_")[0]
                thinking = [
                    {"type": "thinking", "thinking": f"thought {mark}", "signature": mark},
                    {"type": "redacted_thinking", "data": mark},
                ]
                require(blocks[:2] == thinking, "Expected `thinking` or `redacted_thinking`, unmodified")

    def stream(self, say, mark):
        usage = say.usage or {"input_tokens": 900, "output_tokens": 9}
        thinking = [
            *({"type": "thinking_delta", "thinking": half} for half in halves(f"thought {mark}")),
            {"type": "signature_delta", "signature": mark},
        ]
        blocks = [
            ({"type": "thinking", "thinking": "", "signature": ""}, thinking),
            ({"type": "redacted_thinking", "data": mark}, []),
        ]
        blocks.append(
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": half} for half in halves(say.text)])
        )
        for index, (name, arguments) in enumerate(say.calls):
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(arguments)]
            blocks.append(({"type": "tool_use", "id": f"{mark}_{index}", "name": name, "input": {}}, deltas))
        yield {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}}
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        reason = "max_tokens" if say.is_cut else "tool_use" if say.calls else "end_turn"
        last = {"output_tokens": usage["output_tokens"], "cache_creation_input_tokens": None}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": last}
        yield {"type": "message_stop"}


class Ollama(Service):
    path, key_header, content_type = "/api/chat", ("authorization", None), "application/x-ndjson"

    def check(self, body, _):
        # The server has these fields, and its Python client does not. `test_llama.py` shows that they work.
        require((body.pop("truncate"), body.pop("shift")) == (False, False), "a long prompt would be cut")
        for message in body["messages"]:
            message.pop("tool_call_id", None)
            require(message["role"] != "tool" or message["tool_name"], "a result of no call")
            for call in message.get("tool_calls", []):
                require(message["thinking"] == f"thought {call.pop('id').split('_')[0]}", "the thinking was lost")
        OllamaRequest.model_validate(body)
        conform(body | {"tools": []}, OllamaRequest)

    def frame(self, event):
        return json.dumps(event) + "\n"

    def stream(self, say, mark):
        # It parses a call itself, and sends none that is cut off.
        whole = [] if say.is_cut else enumerate(say.calls)
        calls = [
            {"id": f"{mark}_{index}", "function": {"name": name, "arguments": json.loads(text)}}
            for index, (name, text) in whole
        ]
        for message in (
            {"thinking": f"thought {mark}"},
            *({"content": half} for half in halves(say.text)),
            {"tool_calls": calls},
        ):
            yield {"message": {"role": "assistant", "content": "", **message}, "done": False}
        yield {
            "done": True,
            "done_reason": "length" if say.is_cut else "stop",
            "prompt_eval_count": 900,
            "eval_count": 9,
        }
