"""Checkpoints as people have them: folders, adapters, experts and quantized weights."""

import copy
import hashlib
import http.server
import json
import os
import subprocess
import threading
from functools import reduce

import gengap
import gguf
import numpy as np
import peft
import pytest
import torch
import transformers as tf
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import save_file
from torch import nn
from transformers.pytorch_utils import Conv1D

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
ENCODER = SIZES | {"intermediate_size": 48}
WORDS = {"vocab_size": 70, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = ENCODER | WORDS | {"num_key_value_heads": 2, "head_dim": 8}
BOTH = WORDS | {"d_model": 32, "decoder_start_token_id": 1}
for side in ("encoder", "decoder"):
    BOTH |= {f"{side}_layers": 1, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 48}
EXPERTS = DECODER | {"num_experts_per_tok": 1}
FAMILIES = {
    "BertForMaskedLM": ENCODER | WORDS,
    "DistilBertForSequenceClassification": SIZES | WORDS | {"hidden_dim": 48},
    "GPT2LMHeadModel": SIZES | WORDS,
    "LlamaForCausalLM": DECODER,
    "MixtralForCausalLM": EXPERTS | {"num_local_experts": 3},
    "Qwen3MoeForCausalLM": EXPERTS | {"num_experts": 3, "moe_intermediate_size": 24},
    "GptOssForCausalLM": EXPERTS | {"num_local_experts": 3},
    "T5ForConditionalGeneration": SIZES | WORDS | {"d_kv": 8, "d_ff": 48},
    "BartForConditionalGeneration": BOTH,
    "ViTForImageClassification": ENCODER | {"image_size": 16, "patch_size": 4},
    "WhisperForConditionalGeneration": BOTH,
}


def tiny(name, **settings):
    torch.manual_seed(0)
    kind = getattr(tf, name)
    return kind(kind.config_class(**FAMILIES.get(name, {}) | settings)).eval()


def norm(weight):
    return np.linalg.norm(weight.detach().double().flatten(1).numpy(), 2)


def layers(model, **options):
    return {
        it["name"]: it for it in gengap.measure(model, quiet=True, **options).to_dict()["layers"]
    }


def assert_are(found, weights):
    found = sorted((it["shape"], it["spectral"]) for it in found.values())
    expected = sorted((list(it.shape), norm(it)) for it in weights)
    assert [it[0] for it in found] == [it[0] for it in expected]
    assert [it[1] for it in found] == pytest.approx([it[1] for it in expected], rel=1e-6)


def as_applied(model):
    for name, weight in model.named_parameters():
        owner = model.get_submodule(name.rpartition(".")[0])
        if weight.squeeze().ndim < 2 or name.endswith("bias"):
            continue
        if "experts" in name:
            yield from weight.mT if getattr(owner, "is_transposed", False) else weight
        else:
            yield weight.T if isinstance(owner, Conv1D) else weight.squeeze(0)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_folder_its_state_dict_and_the_module_give_the_weights_as_applied(name, tmp_path):
    model = tiny(name)
    model.save_pretrained(tmp_path, max_shard_size="40kB")
    copied = {key: it.clone() for key, it in model.state_dict().items()}
    for form in (tmp_path, model.state_dict(), copied, model):
        assert_are(layers(form), as_applied(model))
    assert {it["distance"] for it in layers(model, init=tmp_path).values()} == {0}


def adapted(base, **settings):
    config = peft.LoraConfig(r=4, lora_alpha=12, init_lora_weights=False, **settings)
    model = peft.get_peft_model(copy.deepcopy(base), config)
    updates = {
        name.removeprefix("base_model.model."): it.get_delta_weight("default")
        for name, it in model.named_modules()
        if isinstance(it, peft.tuners.lora.LoraLayer)
    }
    return model, updates


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LlamaForCausalLM", {"target_modules": ["q_proj", "down_proj", "embed_tokens"]}),
        ("LlamaForCausalLM", {"target_modules": ["k_proj"], "use_rslora": True}),
        (
            "LlamaForCausalLM",
            {
                "target_modules": ["q_proj", "v_proj"],
                "rank_pattern": {"v_proj": 2, r"^model.layers.1.self_attn.q_proj": 7},
                "alpha_pattern": {r"layers\.0\..*_proj": 3},
            },
        ),
        ("GPT2LMHeadModel", {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True}),
        (
            "ViTForImageClassification",
            {"target_modules": ["projection", "q_proj"], "modules_to_save": ["classifier"]},
        ),
    ],
)
def test_an_adapter_is_pefts_update_alone_and_the_merged_model_on_its_base(
    name, settings, tmp_path
):
    base = tiny(name)
    base.save_pretrained(tmp_path / "base")
    model, updates = adapted(base, **settings)
    model.save_pretrained(tmp_path / "adapter")
    updates = {key: it.T if name.startswith("GPT2") else it for key, it in updates.items()}
    alone = layers(tmp_path / "adapter")
    assert_are(alone, updates.values())
    for key, update in updates.items():
        assert alone[key]["frobenius"] == pytest.approx(update.norm().item(), rel=1e-5)
    merged = layers(tmp_path / "adapter", init=tmp_path / "base")
    moved = sorted(it["update"]["spectral"] for it in merged.values() if "update" in it)
    assert moved == pytest.approx(sorted(map(norm, updates.values())), rel=1e-5)
    torch.save(model.state_dict(), inside := tmp_path / "adapter/whole.pt")
    forms = [merged, layers(inside), layers(model), layers(model, init=base)]
    assert sum("update" in it for it in forms[1].values()) == len(updates)
    assert sum("update" in it for it in forms[3].values()) == len(updates)
    weights = list(as_applied(model.merge_and_unload()))
    for form in forms:
        assert_are(form, weights)


def test_other_adapters_and_other_bases_are_refused_by_name(tmp_path):
    base = tiny("LlamaForCausalLM")
    model, _ = adapted(base, target_modules=["q_proj"], use_dora=True)
    model.save_pretrained(tmp_path / "dora")
    with pytest.raises(ValueError, match="use_dora"):
        layers(tmp_path / "dora")
    assert_are(layers(model), as_applied(model.merge_and_unload()))
    peft.get_peft_model(copy.deepcopy(base), peft.IA3Config()).save_pretrained(tmp_path / "ia3")
    with pytest.raises(ValueError, match="IA3"):
        layers(tmp_path / "ia3")
    model, _ = adapted(base, target_modules=["q_proj"])
    with pytest.raises(ValueError, match="adapter_config.json"):
        layers(model.state_dict())
    model.save_pretrained(tmp_path / "lora")
    for other in ({"hidden_size": 64}, {"num_hidden_layers": 1}):
        with pytest.raises(ValueError, match="not the adapter's base.*q_proj"):
            layers(tmp_path / "lora", init=tiny("LlamaForCausalLM", **other))


def test_a_fine_tune_is_matched_to_a_base_with_another_prefix_and_no_head():
    model = tiny("DistilBertForSequenceClassification")
    base = copy.deepcopy(model.distilbert)
    weight = model.distilbert.transformer.layer[1].ffn.lin1.weight
    start, change = weight.detach().clone(), torch.zeros_like(weight)
    change[0, 0], change[1, 1], change[2, 2] = 4, 3, 1
    weight.data += change
    for form in (model, model.state_dict()):
        record = gengap.measure(form, init=base, quiet=True)
        found = {it["name"]: it for it in record.to_dict()["layers"]}
        layer = found["distilbert.transformer.layer.1.ffn.lin1"]
        assert layer["relative_distance"] == pytest.approx(26**0.5 / start.norm().item(), rel=1e-5)
        update = [layer["update"][it] for it in ("spectral", "stable_rank", "rank_90")]
        assert update == pytest.approx([4, 26 / 16, 2], rel=1e-5)
        assert "distance" not in found["classifier"]
        assert record.measures["distance"].value == pytest.approx(26**0.5, rel=1e-5)
        assert any("nothing for pre_classifier, classifier" in it for it in record.warnings)
    shallow = tiny("DistilBertForSequenceClassification", num_hidden_layers=1)
    with pytest.raises(ValueError, match="lacks distilbert.transformer.layer.1"):
        layers(model.state_dict(), init=shallow)


@pytest.mark.parametrize("kind", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_float8_is_multiplied_by_the_scales_of_its_blocks(kind, tmp_path):
    torch.manual_seed(0)
    stored = (torch.randn(200, 300) * torch.logspace(-3, 1, 300)).to(
        getattr(torch, f"float8_{kind}")
    )
    scales = torch.rand(2, 3) + 0.5
    tensors = {"fc.weight": stored, "fc.weight_scale_inv": scales, "fc.input_scale": torch.ones(())}
    expected = stored.float() * torch.kron(scales, torch.ones(128, 128))[:200, :300]
    save_file(tensors, tmp_path / "w.safetensors")
    for form in (tensors, tmp_path / "w.safetensors"):
        assert layers(form, init={"fc.weight": expected})["fc"]["distance"] == 0


def test_int8_is_scaled_and_packed_weights_are_left_out_whole():
    stored, scales = torch.randint(-127, 127, (6, 8), dtype=torch.int8), torch.rand(6, 2)
    zeros = torch.randint(-9, 9, (6, 2), dtype=torch.int8)
    tensors = {"a.weight": stored, "a.weight_scale": scales, "a.weight_zero_point": zeros}
    tensors |= {"b.weight": stored.clone(), "b.SCB": scales[:, 0].clone()}
    groups = (stored.float() - zeros.repeat_interleave(4, 1)) * scales.repeat_interleave(4, 1)
    expected = [groups, stored * scales[:, :1] / 127]
    assert_are(layers(tensors), expected)
    tensors |= {"c.qweight": stored.int(), "c.scales": torch.rand(4, 8)}
    tensors |= {
        "d.weight": stored.byte(),
        "d.scales": torch.rand(6, 4),
        "d.biases": torch.rand(6, 4),
    }
    assert_are(layers(tensors), expected)
    record = gengap.measure(tensors, quiet=True)
    assert "c.qweight" in record.measures["weight_norm"].skipped


KINDS = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4"


def test_gguf_is_dequantized_as_its_own_package_does(tmp_path):
    writer, expected = gguf.GGUFWriter(tmp_path / "m.gguf", "llama"), {}
    writer.add_token_list(["a", "b"])
    random = np.random.default_rng(0)
    for at, name in enumerate(KINDS.split()):
        kind = gguf.GGMLQuantizationType[name]
        blocks = random.integers(256, size=(20_000, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
        is_tame = abs(gguf.dequantize(blocks, kind)).max(1) < 1e4
        stored = blocks[is_tame][:24].reshape(12, -1)
        writer.add_tensor(key := f"blk.{at}.attn_q.weight", stored, raw_dtype=kind)
        expected[key] = gguf.dequantize(stored, kind)
    writer.add_tensor("output.weight", head := random.normal(size=(3, 5)).astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    found = layers(tmp_path / "m.gguf", init=expected | {"output.weight": head})
    assert len(found) == 14
    assert all(it["relative_distance"] < 1e-7 for it in found.values())
    (tmp_path / "cut.gguf").write_bytes((tmp_path / "m.gguf").read_bytes()[:-900])
    with pytest.raises(
        ValueError, match="blk.11.attn_q.weight.*truncated|blk.12.attn_q.weight.*truncated"
    ):
        layers(tmp_path / "cut.gguf")


def test_other_frameworks_layouts_are_turned():
    random = np.random.default_rng(0)
    conv, dense, square = (random.normal(size=it) for it in [(3, 3, 2, 7), (7, 5), (5, 5)])
    turned = [torch.tensor(it) for it in (conv.transpose(3, 2, 0, 1), dense.T, square.T)]
    listed = [conv, np.ones(7), dense, np.ones(5), square, np.ones(5)]
    init = {f"{at}.weight": it for at, it in enumerate(turned)}
    found = layers({f"arr_{at}": it for at, it in enumerate(listed)}, init=init)
    assert [it["distance"] for it in found.values()] == [0, 0, 0]
    query, out, depthwise = (random.normal(size=it) for it in [(8, 2, 3), (2, 3, 8), (3, 3, 4, 2)])
    flax = {"attn/query/kernel": query, "attn/query/bias": np.ones((2, 3)), "attn/out/kernel": out}
    flax |= {"sep/depthwise_kernel:0": depthwise, "table": random.normal(size=(20, 30, 40))}
    filters = depthwise.transpose(2, 3, 0, 1).reshape(8, 1, 3, 3)
    expected = [query.reshape(8, 6).T, out.reshape(6, 8).T, filters]
    assert_are(layers(flax), map(torch.tensor, expected))


def test_transposed_convolutions_have_their_outputs_first():
    model = nn.Sequential(nn.ConvTranspose2d(4, 6, 3), nn.ConvTranspose2d(6, 8, 2, groups=2))
    grouped = model[1].weight.reshape(2, 3, 4, 2, 2).transpose(1, 2).reshape(8, 3, 2, 2)
    for form in (model, model.state_dict()):
        assert_are(layers(form), [model[0].weight.transpose(0, 1), grouped])
    square = nn.Sequential(nn.ConvTranspose1d(4, 4, 3, bias=False))
    assert_are(layers(square), [square[0].weight.transpose(0, 1)])


def test_one_of_several_networks_is_selected(tmp_path):
    one, two = (nn.Sequential(nn.Linear(4, width), nn.Linear(width, 2)) for width in (3, 5))
    torch.save({"G": one.state_dict(), "D": two.state_dict()}, file := tmp_path / "gan.pt")
    with pytest.raises(ValueError, match="several networks, G, D"):
        layers(file)
    assert_are(layers(file, select="D"), [it.weight for it in two])
    with pytest.raises(ValueError, match="which are G, D"):
        layers(file, select="X")
    two = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2))
    torch.save({"model": one.state_dict(), "ema": two.state_dict()}, file)
    flat = nn.ModuleDict({"net": one, "net_ema": two}).state_dict()
    for form, average in ((file, "ema"), (flat, "net_ema")):
        assert_are(layers(form), [it.weight for it in one])
        assert_are(layers(form, select=average), [it.weight for it in two])


def test_a_changed_byte_in_a_pytorch_archive_is_refused(tmp_path):
    torch.save({"fc.weight": torch.full((9, 9), 1.5)}, file := tmp_path / "w.pt")
    old, new = (np.float32(it).tobytes() for it in (1.5, 2.5))
    file.write_bytes(file.read_bytes().replace(old, new, 1))
    with pytest.raises(ValueError, match="fc.weight.*checksum"):
        layers(file)


def test_a_name_is_downloaded_into_the_cache_that_huggingface_hub_reads(tmp_path):
    model = tiny("LlamaForCausalLM")
    model.save_pretrained(tmp_path / "served", max_shard_size="40kB")

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = tmp_path / "served" / self.path.rpartition("/")[2]
            body = file.read_bytes() if file.exists() and "/lab/tiny/" in self.path else b""
            self.send_response(200 if body else 404)
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def run(name, **variables):
        own = {"HF_HUB_CACHE": str(tmp_path / "hub"), "GENGAP_OFFLINE": "", "HF_HUB_OFFLINE": ""}
        own |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        line = [os.environ["GENGAP_BIN"], "measure", name, "--json"]
        return subprocess.run(
            line, env=os.environ | own | variables, capture_output=True, text=True
        )

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert "HF_HUB_OFFLINE forbids" in run("lab/tiny", HF_HUB_OFFLINE="1").stderr
        first, unknown = run("lab/tiny"), run("lab/other")
        server.shutdown()
    assert unknown.returncode == 2
    assert "no Hugging Face model" in unknown.stderr
    assert_are({it["name"]: it for it in json.loads(first.stdout)["layers"]}, as_applied(model))
    assert try_to_load_from_cache("lab/tiny", "config.json", tmp_path / "hub")
    # Newer caches keep large files in a store that all models share.
    (tmp_path / "hub/blobs").mkdir()
    for blob in (tmp_path / "hub/models--lab--tiny/blobs").iterdir():
        if blob.stat().st_size > 10_000:
            blob.symlink_to(blob.rename(tmp_path / "hub/blobs" / blob.name))
    assert run("lab/tiny", GENGAP_OFFLINE="1").stdout == run("lab/tiny").stdout == first.stdout


def test_an_adapter_on_a_tied_head_counts_in_the_distance():
    base = tiny("GPT2LMHeadModel")
    model, updates = adapted(base, target_modules=["c_attn", "lm_head"])
    found = gengap.measure(model, init=base, only=["distance"]).measures["distance"].value
    assert found == pytest.approx(
        sum(it.square().sum().item() for it in updates.values()) ** 0.5, 1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["c_attn"], "modules_to_save": ["c_proj"]},
        {"target_modules": ["c_attn"], "modules_to_save": ["lm_head"]},
        {"target_modules": ["c_attn", "lm_head"]},
    ],
)
def test_an_adapter_is_as_far_from_its_bases_folder_as_from_that_module(options, tmp_path):
    sizes = {"vocab_size": 20, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32}
    base = tf.GPT2LMHeadModel(tf.GPT2Config(**sizes))
    base.save_pretrained(tmp_path / "base")
    model = peft.get_peft_model(copy.deepcopy(base), peft.LoraConfig(r=2, **options))
    for weight in (it for it in model.parameters() if it.requires_grad):
        weight.data += torch.randn_like(weight) / 20
    model.save_pretrained(tmp_path / "adapter")
    expected, *found = (
        gengap.measure(it, init=init, only=["distance"]).measures["distance"].value
        for it, init in [(model, base), (model, "base"), ("adapter", "base")]
    )
    assert found == pytest.approx([expected] * 2, 1e-4)


def test_padding_on_the_left_does_not_shift_a_table_of_positions():
    sizes = {"vocab_size": 20, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32}
    model = tf.GPT2LMHeadModel(tf.GPT2Config(**sizes))
    ids, mask = torch.randint(20, (6, 8)), (torch.arange(8) >= torch.arange(6)[:, None]).long()
    batch = {"input_ids": ids, "attention_mask": mask}
    with pytest.raises(ValueError, match="padded on the left"):
        gengap.measure(model, [batch], only=["parameters"])
    placed = batch | {"position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
    alone = [{"input_ids": it[None, at:]} for at, it in enumerate(ids)]
    one, other = (gengap.measure(model, it, only=["parameters"]) for it in ([placed], alone))
    assert one.train.loss == pytest.approx(other.train.loss, 1e-5)


def test_a_checkpoints_log_is_no_layer():
    state = nn.Sequential(nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 3)).state_dict()
    torch.save({**state, "train_losses": torch.rand(4, 30)}, "last.pt")
    assert [it.name for it in gengap.measure("last.pt").layers] == ["0", "2"]


TIED, UNTIED = (DECODER | {"tie_word_embeddings": it} for it in (True, False))


@pytest.mark.parametrize(
    ("base", "sizes", "kind", "options"),
    [
        ("LlamaForCausalLM", UNTIED, "ForSequenceClassification", {"task_type": "SEQ_CLS"}),
        ("BertForPreTraining", ENCODER, "ForSequenceClassification", {"task_type": "SEQ_CLS"}),
        ("BertForPreTraining", ENCODER, "ForTokenClassification", {"task_type": "TOKEN_CLS"}),
        ("BertForPreTraining", ENCODER, "", {}),
        ("RobertaModel", ENCODER, "ForSequenceClassification", {"modules_to_save": ["classifier"]}),
        ("LlamaForCausalLM", TIED, "ForCausalLM", {"target_modules": ["embed_tokens"]}),
        ("LlamaForCausalLM", TIED, "ForCausalLM", {"modules_to_save": ["embed_tokens"]}),
        *(
            (
                "LlamaForCausalLM",
                TIED,
                "ForCausalLM",
                {it: ["embed_tokens"], "ensure_weight_tying": True},
            )
            for it in ("target_modules", "modules_to_save")
        ),
    ],
)
def test_an_adapter_has_its_own_models_heads(base, sizes, kind, options):
    base = getattr(tf, base)
    base(base.config_class(**sizes | WORDS)).save_pretrained("base")
    model = getattr(tf, f"AutoModel{kind}").from_pretrained("base")
    model = peft.get_peft_model(model, peft.LoraConfig(r=2, **copy.deepcopy(options)))
    for weight in (it for it in model.parameters() if it.requires_grad):
        weight.data += torch.randn_like(weight) / 20
    model.save_pretrained("adapter")
    stored, live = gengap.measure("adapter", init="base"), gengap.measure(model)
    for name in "parameters", "weight_norm":
        assert stored.measures[name].value == pytest.approx(live.measures[name].value, 1e-5)


def family(name):
    kind = getattr(tf, name)
    return kind(kind.config_class(**FAMILIES[name]))


def dense():
    return nn.Sequential(nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 3))


@pytest.mark.parametrize(
    ("base", "configs"),
    [
        (lambda: family("MixtralForCausalLM"), [peft.LoraConfig(r=2, target_modules="all-linear")]),
        (dense, [peft.VeraConfig(r=4, target_modules=["0", "2"])]),
        (dense, [peft.LoraConfig(target_modules=["0"]), peft.LoHaConfig(target_modules=["0"])]),
        (
            lambda: nn.TransformerEncoderLayer(8, 2, 12),
            [peft.LoraConfig(target_modules=["self_attn"])],
        ),
    ],
)
def test_a_live_model_is_merged_as_peft_merges_it(base, configs):
    base = base()
    model = peft.get_peft_model(copy.deepcopy(base), configs[0], mixed=len(configs) > 1)
    for config in configs[1:]:
        model.add_adapter("other", config)
        model.set_adapter(["default", "other"])
    for weight in (it for it in model.parameters() if it.requires_grad):
        weight.data += torch.randn_like(weight) / 5
    found, start = gengap.measure(model, init=base).measures, base.state_dict()
    merged = {n: it for n, it in model.merge_and_unload().state_dict().items() if it.ndim > 1}
    moved = sum((it - start[name]).square().sum() for name, it in merged.items())
    assert found["distance"].value == pytest.approx(moved.sqrt().item(), 1e-4)
    squares = sum(it.square().sum() for it in merged.values())
    assert found["weight_norm"].value == pytest.approx(squares.sqrt().item(), 1e-4)


def test_a_layer_under_another_name_is_no_new_layer():
    model = tf.GPTNeoXForCausalLM(tf.GPTNeoXConfig(**ENCODER | WORDS))
    model.save_pretrained("base")
    assert {it.distance for it in gengap.measure(model, init="base").layers} == {0}
    state = {f"blocks.0.{it}.weight": torch.randn(4 + at, 4) for at, it in enumerate("abc")}
    start = {name.replace(".c.", ".d."): it + 1 for name, it in state.items()}
    with pytest.raises(ValueError, match="under another name"):
        gengap.measure(state, init=start | {"pooler.weight": torch.randn(4, 4)})


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_exports_tied_head_and_sines_are_no_layers(dynamo):
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.norm, self.head = nn.Embedding(9, 6), nn.LayerNorm(6), nn.Linear(6, 9)
            self.head.weight, self.mix = self.embed.weight, nn.Linear(6, 6)
            angles = torch.arange(20.0)[:, None] / torch.tensor([1, 10, 100])
            self.register_buffer("waves", torch.hstack([angles.sin(), angles.cos()]))

        def forward(self, ids):
            return self.head(self.norm(self.mix(self.embed(ids) + self.waves[:5])))

    model = Tied().eval()
    torch.onnx.export(model, (torch.randint(9, (2, 5)),), "tied.onnx", dynamo=dynamo)
    expected = torch.cat([model.embed.weight, model.mix.weight]).norm().item()
    for source in "tied.onnx", model.state_dict():
        assert gengap.measure(source).measures["weight_norm"].value == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("dynamo", [False, True])
def test_blocks_that_started_as_clones_each_have_their_start_in_an_export(dynamo):
    start = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 12), 2).eval()
    model = copy.deepcopy(start)
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) / 20
    for name, it in ("model.onnx", model), ("start.onnx", start):
        torch.onnx.export(it, (torch.randn(5, 2, 8),), name, dynamo=dynamo)
    found, expected = (
        gengap.measure(it, init=init).measures["distance"].value
        for it, init in [("model.onnx", "start.onnx"), (model, start)]
    )
    assert found == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("config", [peft.LoraConfig, peft.IA3Config])
def test_a_live_adapter_is_merged_in_products_too(config):
    extra = {"feedforward_modules": []} if config is peft.IA3Config else {}
    model = peft.get_peft_model(dense(), config(target_modules=["0"], **extra))
    for weight in (it for it in model.parameters() if it.requires_grad):
        weight.data += torch.randn_like(weight)
    found = gengap.measure(model, (torch.randn(60, 8), torch.arange(60) % 3)).measures
    first, _, last = model.merge_and_unload()
    expected = (first.weight.norm() * last.weight.norm()).item()
    assert found["frobenius_product"].value == pytest.approx(expected, 1e-4)


def test_a_file_and_its_module_have_the_same_layers():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ConvTranspose2d(4, 4, 3), nn.RMSNorm([4, 3, 3]))
    save_file(model.state_dict(), "same.safetensors")
    for own, init in ("same.safetensors", model), (model, "same.safetensors"):
        assert [it.distance for it in gengap.measure(own, init=init).layers] == [0, 0]
    table, mix = torch.randn(9, 4), torch.randn(4, 4)
    state = {"encoder.weight": table, "norm.weight": mix, "decoder.weight": table.clone()}
    assert [it.name for it in gengap.measure(state).layers] == ["encoder", "norm"]
    moved = {"0.weight": table, "4.weight": mix, "8.weight": mix + 1, "9.weight": mix[:2]}
    start = {"0.weight": table, "2.weight": mix, "4.weight": mix + 1}
    with pytest.raises(ValueError, match="another name"):
        gengap.measure(moved, init=copy.deepcopy(start))


@pytest.mark.parametrize("name", ["ema", "shadow_head", "loss_head"])
def test_a_layer_is_not_dropped_for_its_name_alone(name):
    state = {"body.weight": torch.randn(6, 4), f"{name}.weight": torch.randn(3, 6)}
    assert_are(layers(state), state.values())


@pytest.mark.parametrize("is_turned", [False, True])
def test_matrices_without_biases_lie_as_they_feed_one_another(is_turned):
    weights = [torch.randn(it) for it in [(16, 8), (16, 16), (3, 16)]]
    state = {f"W{at}": it.T if is_turned else it for at, it in enumerate(weights)}
    found = layers(state, init={f"{at}.weight": it.clone() for at, it in enumerate(weights)})
    assert_are(found, weights)
    assert [it["distance"] for it in found.values()] == [0, 0, 0]


@pytest.mark.parametrize("key", ["head", "classifier_state_dict"])
def test_a_head_beside_its_network_is_a_layer(key, tmp_path):
    body, head = nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 5)), nn.Linear(5, 2)
    torch.save({"model": body.state_dict(), key: head.state_dict()}, file := tmp_path / "both.pt")
    assert_are(layers(file), [it.weight for it in (*body, head)])


def named(names, widths):
    shapes = zip(widths[1:], widths, strict=False)
    return {f"{it}.weight": torch.randn(to) for it, to in zip(names.split(), shapes, strict=True)}


@pytest.mark.parametrize(
    ("names", "save"),
    [
        ("fc1 fc3 fc2 fc4", torch.save),
        ("fc1 fc2 fc out", torch.save),
        ("fc1 fc2 fc out", save_file),
    ],
)
def test_layers_whose_numbers_may_mislead_are_ordered_by_their_shapes_alone(names, save):
    save(state := named(names, [4, 5, 6, 7, 3]), "clear")
    x = torch.randn(50, 4)
    outputs = reduce(lambda h, it: h.relu() @ it.T, state.values(), x.abs())
    assert gengap.measure("clear", (x.abs(), outputs.argmax(1)), arch="mlp").train.error == 0
    save(named(names, [6, 6, 6, 6, 3]), "unclear")
    with pytest.raises(ValueError, match="more than one order"):
        gengap.measure("unclear", arch="mlp")


def test_a_start_whose_numbers_fall_is_not_matched_by_position():
    model, start = (named(it, [4, 6, 6, 6, 3]) for it in ("0 2 4 6", "fc1 fc3 fc2 out"))
    with pytest.raises(ValueError, match="order is unknown"):
        layers(model, init=start)
