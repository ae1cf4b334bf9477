"""SigLIP's image tower in transformers' names, renamed to timm's."""

import torch

from artbench_zoo.checkpoint_files import State

PREFIX = "vision_model."
RENAMED = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "layer_norm": "norm",
    "self_attn.out_proj": "attn.proj",
    "post_layernorm": "norm",
    "head.probe": "attn_pool.latent",
    "head.attention.out_proj": "attn_pool.proj",
    "head.layernorm": "attn_pool.norm",
    "head.mlp": "attn_pool.mlp",
}


def siglip_with_timm_names(state: State) -> State:
    """Any other checkpoint is returned as it is."""
    if f"{PREFIX}head.probe" not in state:
        return state
    renamed: State = {}
    for key, tensor in state.items():
        if not key.startswith(PREFIX) or ".k_proj." in key or ".v_proj." in key:
            continue
        name = key.removeprefix(PREFIX)
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        if ".q_proj." in key:
            parts = [state[key.replace("q_proj", f"{each}_proj")] for each in "qkv"]
            renamed[name.replace("self_attn.q_proj", "attn.qkv")] = torch.cat(parts)
        elif name.startswith("head.attention.in_proj_"):
            kind, width = name.rpartition("_")[2], len(tensor) // 3
            renamed |= {f"attn_pool.q.{kind}": tensor[:width], f"attn_pool.kv.{kind}": tensor[width:]}
        else:
            renamed[name] = tensor[None] if name == "pos_embed" else tensor
    return renamed
