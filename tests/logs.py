"""Write synthetic metric logs in each format, independently of rq's readers."""

import json
import math
import struct
import zlib


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tensorboard(steps, as_tensors=False):
    def record(event):
        length = struct.pack("<Q", len(event))
        return length + masked_crc32c(length) + event + masked_crc32c(event)

    def value(name, number):
        packed = struct.pack("<f", number)
        return field(1, name.encode()) + (field(8, field(1, 1) + field(4, packed)) if as_tensors else b"\x15" + packed)

    events = [
        field(3, b"brain.Event:2"),
        field(5, field(1, field(1, b"config") + field(8, field(1, 7) + field(8, b"key")))),
    ]
    for step, values in steps:
        own_step = field(2, step) if step else b""
        events += [own_step + field(5, field(1, value(*pair))) for pair in values.items()]
    return b"".join(record(b"\x09" + bytes(8) + event) for event in events)


def wandb(steps):
    """As TRL logs: W&B's own step only counts the calls. A long line of console text crosses a block."""
    records, data = [field(13, b"secret " * 4670)], b":W&B\xe1\xbe\x00"
    for call, (step, values) in enumerate(steps):
        items = {**values, "train/global_step": step, "_runtime": 1.5, "note": "secret"}.items()
        history = b"".join(field(1, field(2, key.encode()) + field(16, json.dumps(own).encode())) for key, own in items)
        records.append(field(1, call + 1) + field(2, history + field(2, field(1, call))))
    for record in records:
        is_first = True
        while record:
            data += bytes(left) if (left := -len(data) % 32768) < 7 else b""
            room = 32768 - len(data) % 32768 - 7
            piece, record = record[:room], record[room:]
            kind = (2 if is_first else 3) if record else (1 if is_first else 4)
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + piece), len(piece), kind) + piece
            is_first = False
    return data


def lines(texts):
    return "".join(f"{text}\n" for text in texts).encode()


def verl_console(steps):
    def line(step, values):
        pairs = " - ".join(f"{name}:np.float64({value})" for name, value in values.items())
        return f"Training:  10%|#| 1/9\r\x1b[36m(TaskRunner pid=7)\x1b[0m step:{step} - {pairs}"

    return lines(["export TOKEN=secret", *(line(*pair) for pair in steps)])


def slime_console(steps):
    return lines(f"[2026-01-05 10:00:40] data.py:135 - perf {step}: {values!r}" for step, values in steps)


def verl_file(steps):
    def as_orjson_would(values):
        return {name: value if math.isfinite(value) else None for name, value in values.items()}

    return lines(json.dumps({"step": step, "data": as_orjson_would(values)}) for step, values in steps)


def json_lines(steps):
    return lines(json.dumps({"step": step, **values, "producer": "trainer"}) for step, values in steps)


def swift(steps):
    return lines(json.dumps({**values, "global_step/max_steps": f"{step}/200"}) for step, values in steps)


def trainer_state(steps):
    history = [{**values, "step": step} for step, values in steps]
    return json.dumps(
        {"best_metric": None, "epoch": 1, "log_history": history, "trial_name": "secret"}, indent=2
    ).encode()


def csv(steps):
    return lines(
        [",".join(["step", *steps[0][1]]), *(",".join(map(str, [step, *own.values()])) for step, own in steps)]
    )


def wandb_chart(steps):
    header = ["Step", *(f"exp - {name}{end}" for name in steps[0][1] for end in ("", "__MIN", "__MAX"))]
    rows = [[step, *(value for value in values.values() for _ in range(3))] for step, values in steps]
    return lines(",".join(f'"{cell}"' for cell in row) for row in [header, *rows])


FORMATS = {
    "runs/Jan05_10-00-00_host/events.out.tfevents.1.host": tensorboard,
    "tensorboard/events.out.tfevents.2.host": lambda steps: tensorboard(steps, as_tensors=True),
    "wandb/run-20260105_100000-abc/run-abc.wandb": wandb,
    "train.log": verl_console,
    "slurm-1.out": slime_console,
    "verl.jsonl": verl_file,
    "metrics.jsonl": json_lines,
    "logging.jsonl": swift,
    "checkpoint-9/trainer_state.json": trainer_state,
    "history.csv": csv,
    "chart.csv": wandb_chart,
}
