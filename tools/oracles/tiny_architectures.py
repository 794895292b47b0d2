"""A tiny model of each architecture, with the head sizes and config keys of the real ones."""

from typing import Any

Json = dict[str, Any]

VOCABULARY = 97
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-6,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
# Short windows and original contexts, so that each changes the result within the prompt.
WINDOW = 40
YARN = {"factor": 4.0, "original_max_position_embeddings": 64, "beta_fast": 32.0, "beta_slow": 1.0}
LOCAL, GLOBAL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def model(model_type: str, architecture: str, **keys: object) -> Json:
    return {"model_type": model_type, "architectures": [architecture], **SIZES, **keys}


def multimodal(model_type: str, architecture: str, text: Json, vision: Json | None, **keys: object) -> Json:
    text = {key: value for key, value in text.items() if key != "architectures"}
    own = {"model_type": model_type, "architectures": [f"{architecture}ForConditionalGeneration"]}
    return {**own, "text_config": text, "vision_config": vision, **keys}


QWEN35: Json = {
    "num_hidden_layers": 3,
    "layer_types": [LINEAR, GLOBAL, LINEAR],
    "full_attention_interval": 2,
    "attn_output_gate": True,
    "head_dim": 256,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [11, 11, 10],
    },
}
QWEN35_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 128}
QWEN_EXPERTS: Json = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 64}

GEMMA3: Json = {
    "num_hidden_layers": 6,
    "head_dim": 256,
    "query_pre_attn_scalar": 256,
    "sliding_window": WINDOW,
    "hidden_activation": "gelu_pytorch_tanh",
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
GEMMA4: Json = {
    "head_dim": 256,
    "global_head_dim": 512,
    "sliding_window": WINDOW,
    "layer_types": [LOCAL, GLOBAL],
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 30.0,
    "use_bidirectional_attention": "vision",
    "rope_parameters": {
        GLOBAL: {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25},
        LOCAL: {"rope_type": "default", "rope_theta": 1e4},
    },
}
GEMMA4_EXPERTS: Json = {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 64}
GEMMA4_SMALL: Json = {
    "num_hidden_layers": 5,
    "layer_types": [LOCAL, LOCAL, GLOBAL, LOCAL, GLOBAL],
    "attention_k_eq_v": False,
    "num_global_key_value_heads": None,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 256,
    "vocab_size_per_layer_input": VOCABULARY,
    "use_bidirectional_attention": None,
}

GPT_OSS = model(
    "gpt_oss",
    "GptOssForCausalLM",
    head_dim=64,
    intermediate_size=96,
    num_local_experts=8,
    num_experts_per_tok=4,
    sliding_window=WINDOW,
    layer_types=[LOCAL, GLOBAL],
    swiglu_limit=7.0,
    rope_theta=150000,
    rope_scaling={"rope_type": "yarn", "truncate": False, **YARN},
)

DEEPSEEK: Json = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 512,
    "q_lora_rank": 96,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 64,
    "n_routed_experts": 16,
    "n_shared_experts": 2,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
    "scoring_func": "softmax",
    "norm_topk_prob": False,
    "rope_theta": 10000,
    "rope_scaling": {"type": "yarn", "mscale": 0.707, "mscale_all_dim": 0.707, **YARN},
}
DEEPSEEK_LITE: Json = {"q_lora_rank": None, "topk_method": "greedy", "n_group": 1, "topk_group": 1}
DEEPSEEK_V3: Json = {
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
    "n_shared_experts": 1,
    "rope_scaling": {"type": "yarn", "mscale": 1.0, "mscale_all_dim": 1.0, **YARN},
}

MINISTRAL = model(
    "ministral3",
    "Ministral3ForCausalLM",
    head_dim=128,
    rope_parameters={
        "rope_type": "yarn",
        "rope_theta": 1e6,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
        "llama_4_scaling_beta": 0.1,
        **YARN,
    },
)
PHI3: Json = {"hidden_size": 192, "num_attention_heads": 2, "original_max_position_embeddings": 256}
LONG_ROPE = {
    "type": "longrope",
    "short_factor": [1 + pair / 64 for pair in range(48)],
    "long_factor": [1 + pair / 2 for pair in range(48)],
}
PHI4: Json = {
    "hidden_size": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "partial_rotary_factor": 0.75,
    "tie_word_embeddings": True,
    "rope_scaling": LONG_ROPE,
}
BERT: Json = {
    "model_type": "bert",
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "max_position_embeddings": 256,
    "type_vocab_size": 2,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "position_embedding_type": "absolute",
}
ONE_LABEL: Json = {"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}}

DECODERS: dict[str, Json] = {
    "mixtral": model(
        "mixtral", "MixtralForCausalLM", head_dim=128, num_local_experts=8, num_experts_per_tok=2, rope_theta=1e6
    ),
    "qwen3moe": model("qwen3_moe", "Qwen3MoeForCausalLM", head_dim=128, norm_topk_prob=True, **QWEN_EXPERTS),
    "qwen35": multimodal("qwen3_5", "Qwen3_5", model("qwen3_5_text", "", **QWEN35), QWEN35_VISION),
    "qwen35moe": multimodal(
        "qwen3_5_moe",
        "Qwen3_5Moe",
        model("qwen3_5_moe_text", "", shared_expert_intermediate_size=96, **QWEN35, **QWEN_EXPERTS),
        QWEN35_VISION,
    ),
    "gemma3": multimodal("gemma3", "Gemma3", model("gemma3_text", "", **GEMMA3), VISION),
    "gemma4": multimodal("gemma4", "Gemma4", model("gemma4_text", "", **GEMMA4), VISION),
    "gemma4_unified": multimodal("gemma4_unified", "Gemma4Unified", model("gemma4_unified_text", "", **GEMMA4), None),
    "gemma4_experts": model("gemma4_text", "Gemma4ForCausalLM", **GEMMA4, **GEMMA4_EXPERTS),
    "gemma4_small": multimodal("gemma4", "Gemma4", model("gemma4_text", "", **GEMMA4 | GEMMA4_SMALL), None),
    "gpt_oss": GPT_OSS,
    "gpt_oss_mxfp4": GPT_OSS | {"quantization_config": {"quant_method": "mxfp4"}},
    "deepseek_v2": model(
        "deepseek_v2",
        "DeepseekV2ForCausalLM",
        topk_method="group_limited_greedy",
        routed_scaling_factor=4.0,
        **DEEPSEEK,
    ),
    "deepseek_v2_lite": model("deepseek_v2", "DeepseekV2ForCausalLM", **DEEPSEEK | DEEPSEEK_LITE),
    "deepseek_v3": model("deepseek_v3", "DeepseekV3ForCausalLM", **DEEPSEEK | DEEPSEEK_V3),
    "mistral3": multimodal("mistral3", "Mistral3", MINISTRAL, VISION | {"model_type": "pixtral", "head_dim": 8}),
    "phi3": model("phi3", "Phi3ForCausalLM", sliding_window=WINDOW, rope_theta=1e4, **PHI3),
    "phi3_long": model("phi3", "Phi3ForCausalLM", original_max_position_embeddings=64, **PHI4),
    "phi3_short": model(
        "phi3", "Phi3ForCausalLM", original_max_position_embeddings=256, max_position_embeddings=1024, **PHI4
    ),
    "gpt2": {
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "vocab_size": VOCABULARY,
        "n_embd": 128,
        "n_head": 2,
        "n_layer": 2,
        "n_ctx": 256,
        "n_positions": 256,
        "layer_norm_epsilon": 1e-5,
        "bos_token_id": 1,
        "eos_token_id": 2,
    },
}
# Their configs are kept as transformers writes them today, which differs from how they were published.
RESAVED = ("gemma4_experts", "phi3_long", "qwen3moe")

ENCODERS: dict[str, Json] = {
    "bert": BERT | {"architectures": ["BertModel"]},
    "bert_cross_encoder": BERT | ONE_LABEL | {"architectures": ["BertForSequenceClassification"]},
    "qwen3_embedding": model("qwen3", "Qwen3Model", head_dim=128),
    "qwen3_classifier": model("qwen3", "Qwen3ForSequenceClassification", head_dim=128, **ONE_LABEL),
    "qwen3_reranker": model("qwen3", "Qwen3ForCausalLM", head_dim=128),
}


def modules(last: str, folder: str, settings: Json) -> Json:
    """The files that sentence-transformers adds to a folder."""
    types = {"": "Transformer", folder: last}
    listed = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in types.items()]
    return {"modules.json": listed, f"{folder}/config.json": settings}


YES, NO = 95, 96
EXTRA_FILES: dict[str, Json] = {
    "bert": modules("Pooling", "1_Pooling", {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}),
    "qwen3_embedding": modules("Pooling", "1_Pooling", {"pooling_mode_lasttoken": True}),
    "qwen3_reranker": modules("LogitScore", "1_LogitScore", {"true_token_id": YES, "false_token_id": NO}),
}
