"""Write small synthetic dumps in the byte layouts of the trainers that don't use plain JSON."""

import io
import json
import pickle
import zipfile

EQUALS, RULE = "=" * 80, "-" * 80


def memgen_log(blocks, version="baseline"):
    """`blocks` are (step, mode, samples). Versions: first, baseline, image, latest (no Verify) and trigger."""
    text = f"{EQUALS}\nGRPO Training Logs - {'Trigger' if version == 'trigger' else 'Weaver'}GRPOTrainer\n{EQUALS}\n\n"
    for step, mode, samples in blocks:
        text += f"\n{EQUALS}\nStep: {step} | Mode: {mode}\n{EQUALS}\n"
        for number, sample in enumerate(samples):
            reward = "Reward: {0:.6f} | Components: _accuracy_reward: {0:.6f}, _format_reward: nan".format(
                sample["reward"]
            )
            lines = [f"Image path: {sample.get('image', 'a.png')}"] * (version in ("image", "latest"))
            lines.append(f"Prompt: {sample['prompt']}")
            if version not in ("first", "trigger"):
                lines += [reward, "Ground truth: 4\nor four", "Solution: x"] + ["Verify: True"] * (version != "latest")
                lines.append(f"Stop reason: {sample.get('stop', 'eos')}")
            lines += [f"Completion: {sample['completion']}"] + [reward] * (version == "first")
            text += f"\n[Sample {number}]\n" + "\n".join(lines) + f"\n{RULE}\n"
    return text.encode()


def memgen_samples(blocks, version="baseline"):
    text = ""
    for step, mode, samples in blocks:
        for number, sample in enumerate(samples):
            row = {"reward": sample["reward"], "token_count": len(sample["completion"])}
            if version == "first":
                row |= {"step": step, "mode": mode, "sample_index": number}
            else:
                row |= {"stop_reason": sample.get("stop", "eos"), "ground_truth": "4\nor four", "solution": "x"}
            row |= {"completion": sample["completion"]} | ({"prompt": sample["prompt"]} if version == "image" else {})
            text += json.dumps(row, ensure_ascii=False, indent=2 if version == "latest" else None) + "\n"
    return text.encode()


def torch_file(content):
    """torch.save's container, for content without tensors."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(content, protocol=2))
    return data.getvalue()


def parquet_file(columns):
    import pyarrow
    import pyarrow.parquet

    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), data)
    return data.getvalue()


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}
