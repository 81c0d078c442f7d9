"""Result files with made-up numbers, in the shape that each command writes."""

H100, T4 = "NVIDIA H100 80GB HBM3", "Tesla T4"
RATES = {"stage0": 10, "stage1": 30, "stage2": 360, "stage3/ilp-paper": 350, "stage3/ilp": 400, "stage3/tlp": 700}
STEPS = {
    "03_mma": (100, None),
    "04_swizzle": (250, "03_mma"),
    "05_async": (300, "04_swizzle"),
    "06_repurposed_mma": (270, "05_async"),
    "08_wgmma": (450, "05_async"),
}


def document(command, gpu=H100, **contents):
    machine = {"commit": "abc1234", "backend": "gpu", "gpu": gpu, "arch": "sm_90", "driver": "580", "toolkit": "13.0"}
    return {"schema": 1, "command": command} | machine | contents


def problem(seq=4096, batch=2, dim=128, **changes):
    shape = {"batch": batch, "heads": 16, "kv_heads": 16, "seq_q": seq, "seq_k": seq, "dim": dim, "dtype": "fp16"}
    return shape | {"causal": None, "scale": None, "input": None, "backward": False, "deterministic": True} | changes


def kernel(name, tflops, p, **changes):
    scores = p["batch"] * p["heads"] * p["seq_q"] ** 2
    seconds, workspace = 4 * scores * p["dim"] / tflops / 1e12, 4 * scores * (name == "stage0")
    record = {"name": name, "runs": name, "exact": "ilp-paper" not in name, "check": "passed", "reason": None}
    record |= {"relative_error": 3e-4, "rmse": 1e-5, "workspace_bytes": workspace, "tflops": tflops}
    record |= {"seconds": seconds, "seconds_min": seconds / 1.05, "seconds_max": seconds / 0.9}
    return record | {"peak_bytes": 8 * scores // p["seq_q"] * p["dim"] + workspace} | changes


def cell(rates=RATES, factor=1, **shape):
    p = problem(**shape)
    return {"problem": p, "kernels": [kernel(name, rate * factor, p) for name, rate in rates.items()]}


def ladder(rates=RATES, gpu=H100, factor=1, **shape):
    return document("ladder", gpu, **cell(rates, factor, **shape))


def steps(files=STEPS, gpu=H100):
    """`files` gives each file's TFLOP/s and the file that it starts from."""
    p, kernels = problem(), []
    for name, (rate, start) in (files | {"stage3": (700, list(files)[-1])}).items():
        gain = {"starts_from": start, "speedup_over_previous": start and rate / files[start][0]}
        kernels.append(kernel(name, rate, p, exact=name[:2] != "06", workspace_bytes=None, peak_bytes=None, **gain))
    kernels[-1].update(runs="stage3/tlp", workspace_bytes=0, peak_bytes=2**27)
    return document("steps", gpu, problem=p, kernels=kernels)


def emulated_steps():
    record = steps() | {"backend": "emulator", "gpu": None}
    del record["kernels"][-1]
    for i, each in enumerate(record["kernels"]):
        each.update(dict.fromkeys(["tflops", "seconds", "seconds_min", "seconds_max", "speedup_over_previous"]))
        each.update(global_bytes_read=2**20, bank_conflicts=7000 * (i == 0), mmas=2048, overlapped_reads=900 * (i > 1))
        each.update(shared_accesses=1000, shuffles=64, barriers=32, overlapped_exp2s=0)
    return record


def grid(rates=RATES, factor=1, lengths=(512, 2048, 8192), **shape):
    return [cell(rates, factor * seq / (seq + 256), seq=seq, batch=16384 // seq, **shape) for seq in lengths]


def sweep(gpu=H100, factor=1, lengths=(512, 2048, 8192)):
    return document("sweep", gpu, complete=True, cells=grid(factor=factor, lengths=lengths))


def peers():
    rates = {"stage3": 700, "flash3": 650, "cudnn": 600, "plain": 20}
    cells = [{"table": "grid"} | each for each in grid(rates, causal="bottom-right")]
    cells[-1]["kernels"][-1] = {"name": "plain", "check": "out_of_memory"}
    return document("peers", schema=2, torch="2.11", missing={}, cells=cells)


def decode_and_windows():
    def row(table, rates, margin, **shape):
        contenders = [
            {"name": name, "check": "passed", "tflops": rate, "seconds": 1e-3 / rate, "bytes_per_second": rate * 1e10}
            for name, rate in rates.items()
        ]
        contenders[0]["runs"] = "stage3/decode"
        for peer in contenders[1:]:
            peer |= {"speedups": {"stage3": peer["tflops"] / rates["stage3"]}, "margins": {"stage3": margin}}
        return {
            "table": table,
            "problem": problem(1, 1, heads=32, kv_heads=32, dtype="bf16") | shape,
            "kernels": contenders,
        }

    long = {"seq_q": 16384, "seq_k": 16384, "causal": "bottom-right"}
    rows = [
        row("decode", {"stage3": 100, "cudnn": 99, "flash3": 50}, 0.02, seq_k=1024),
        row("decode", {"stage3": 200, "cudnn": 100, "flash3": 250}, 0.01, seq_k=4096),
        row("window", {"stage3": 700}, 0.01, **long),
        row("window", {"stage3": 630, "flex": 315}, 0.01, **long, window=[1023, 0]),
    ]
    rows[1]["warnings"] = ["the card's speed drifted"]
    return document("peers", schema=2, cells=rows, ceilings={"memory_bytes_per_second": 3.1e12})


def model():
    figures = {"cosine": 0.99999, "mse": 0.1, "perplexity": 7.25, "perplexity_change": 0.0001, "same_generation": True}
    figures |= {"worst_error": 2e-4, "worst_layer": 3, "allowance_used": 0.25, "paths": None}
    kernels = [{"name": "stage2", "exact": True} | figures]
    return document("model", model="gpt2", tokens=512, dtype="fp16", stock_perplexity=7.2, kernels=kernels)


def paper():
    interval = cell({"stage2": 360, "stage3/tlp": 700})
    for record, share in zip(interval["kernels"], (0.3, 0.05), strict=True):
        phases = enumerate(["q_times_kt", "softmax", "accumulate_pv", "wait"] * 2)
        spans = [
            {"warp": w, "phase": p, "begin": 500 * (i + w), "end": 500 * (i + w + 1)} for i, p in phases for w in (0, 1)
        ]
        record.update(vector_interval=share, cycles_per_tile=2000, instrumentation_cost=-0.001, timeline=spans)

    def errors(sigma):
        exact = [
            {"name": name, "exact": True, "rmse": 1e-5 * (1 + sigma)} for name in ("stage1", "stage2", "stage3/ilp")
        ]
        inexact = {
            "name": "stage3/ilp-paper",
            "exact": False,
            "rmse": 1e-4 * (1 + sigma),
            "fallback_share": sigma / 100,
        }
        return [k | {"check": "no_verdict", "relative_error": 10 * k["rmse"]} for k in [*exact, inexact]]

    accuracy = {
        "problem": problem(512, 1),
        "outliers": [{"sigma": sigma, "kernels": errors(sigma)} for sigma in (0, 10, 100)],
        "inputs": [{"input": "normal", "description": "standard normal", "kernels": errors(0)}],
    }
    ceilings = {"memory_bytes_per_second": 3e12, "fp32_flops": 6e13, "mma_fp16_flops": 6e14, "wgmma_fp8_flops": None}
    ablation = cell({"stage2": 360, "stage3/ilp-paper:rows-1/4": 342, "stage3/tlp-vector": 600, "stage3/tlp": 690})
    experiments = {
        "throughput": {"cells": grid()},
        "ablation": {"cells": [ablation]},
        "interval": {"cells": [interval]},
    }
    return document("paper", complete=True, accuracy=accuracy, ceilings=ceilings, **experiments)
