"""Small modules for `--module`, with functions that score them."""

import torch
from torch import nn
from torch.nn import functional

VOCABULARY_SIZE, WIDTH = 48, 40  # above 32, so that the matrices take low-rank noise


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, x):
        return (1 + self.weight.to(x.dtype)) * functional.normalize(x, dim=-1)


class LanguageModel(nn.Module):
    """A causal transformer with tied embeddings, and a `generate` that branches on values."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY_SIZE, WIDTH), nn.Embedding(40, WIDTH)
        self.projection, self.dropout = nn.Linear(WIDTH, 3 * WIDTH), nn.Dropout()
        self.norm, self.gain = nn.LayerNorm(WIDTH), nn.Parameter(torch.full((WIDTH,), 0.1))
        self.head = nn.Linear(WIDTH, VOCABULARY_SIZE, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, tokens):
        positions = torch.arange(tokens.shape[1], device=tokens.device)[None]
        x = self.tokens(tokens) + self.positions(positions)
        attention = functional.scaled_dot_product_attention(
            *self.projection(self.norm(x)).chunk(3, dim=-1), is_causal=True
        )
        return self.head(self.gain * (x + self.dropout(attention)))

    def generate(self, tokens, token_count):
        for _ in range(token_count):
            tokens = torch.cat((tokens, self(tokens)[:, -1:].argmax(dim=-1)), dim=1)
            if (tokens[:, -1] == 0).all():
                break
        return tokens


class Adapted(nn.Module):
    """A frozen layer with a LoRA adapter."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(WIDTH, WIDTH).requires_grad_(False)
        self.down, self.up = nn.Linear(WIDTH, 2, bias=False), nn.Linear(2, WIDTH, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.frozen(x) + self.up(self.down(x))


class RawParameters(nn.Module):
    """Uses matrices without a layer, as GPT-2's `Conv1D` and a tied output layer do."""

    def __init__(self):
        super().__init__()
        self.matrix, self.thin = nn.Parameter(torch.randn(WIDTH, 50) / 7), nn.Linear(4, 50)
        self.bias, self.scale = nn.Parameter(torch.zeros(50)), nn.Parameter(torch.tensor(1.5))
        self.norm = Norm()
        self.register_buffer("mask", torch.arange(WIDTH)[:, None] % 2.0)

    def forward(self, x):
        hidden = torch.addmm(self.bias, self.norm(x), self.matrix).tanh()
        first, second = self.bias.chunk(2)
        hidden = hidden * self.scale + torch.cat((second, first))
        outputs = hidden @ self.matrix.T + (hidden @ self.thin.weight).sum(-1, keepdim=True)
        return outputs + torch.einsum("bi,ji->bj", hidden, self.matrix * self.mask)


class Attention(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first)
        self.batch_first = batch_first

    def forward(self, x):
        x = x.unflatten(1, (-1, 8))
        if not self.batch_first:
            return self.layer(x.transpose(0, 1)).transpose(0, 1).flatten(1)
        is_future = torch.ones(5, 5, dtype=torch.bool, device=x.device).triu(1)
        is_padding = (x[..., 0] > 1) & is_future[0]
        return self.layer(x, is_future, is_padding).flatten(1)


class ClassToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.token = nn.Linear(WIDTH, WIDTH), nn.Parameter(torch.zeros(1, 1, WIDTH))

    def forward(self, x):
        patches = self.layer(x)[:, None]
        return torch.cat((self.token.expand(len(x), -1, -1), patches), dim=1).mean(dim=1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LSTM(8, WIDTH, batch_first=True)

    def forward(self, x):
        return self.layer(x.unflatten(1, (-1, 8)))[0][:, -1]


class Router(nn.Module):
    """Sends only some rows to its second layer, as a mixture of experts does."""

    def __init__(self):
        super().__init__()
        self.gate, self.expert = nn.Linear(WIDTH, 1), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        is_routed, outputs = self.gate(x)[:, 0] > 0, x.clone()
        outputs[is_routed] = self.expert(x[is_routed])
        return outputs


def create_network():
    return nn.Sequential(nn.Linear(WIDTH, 50), nn.Tanh(), nn.Linear(50, WIDTH))


def create_bfloat16_network():
    return create_network().bfloat16()


def create_convolutional():
    layers = nn.Conv1d(4, 36, 10), nn.BatchNorm1d(36), nn.Flatten(), nn.Linear(36, WIDTH)
    return nn.Sequential(nn.Unflatten(1, (4, 10)), *layers)


def create_scripted():
    return torch.jit.script(create_network())


def create_closure():
    layer, module = nn.Linear(WIDTH, WIDTH), nn.Module()
    module.layer, module.forward = layer, lambda x: layer(x)
    return module


def create_untouched(row_count=2**15):
    """A module of 4 GB, which takes no memory until it is written."""
    return nn.ParameterList([torch.empty(row_count, 2**15)])


def create_large_frozen():
    model = LanguageModel()
    model.unused = create_untouched().requires_grad_(False)
    return model


def create_huge():
    return create_untouched(2**30)


def create_frozen():
    return create_network().requires_grad_(False)


def create_lazy():
    return nn.LazyLinear(WIDTH)


def compute_fit(module, seed, member_count=1):
    """The negative error in predicting a constant from random inputs."""
    parameter = next(module.parameters())
    inputs = torch.randn(5, WIDTH, generator=torch.Generator().manual_seed(seed))
    outputs = module(inputs.to(parameter.device, parameter.dtype).repeat(member_count, 1))
    return -(outputs.float() - 1).square().view(member_count, -1).mean(dim=1)


def compute_likelihood(model, seed, member_count=1):
    """The log probability of the token 7, after a prompt and the model's own continuation."""
    prompts = torch.randint(1, VOCABULARY_SIZE, (4, 3))  # the run seeds this with `seed`
    tokens = model.generate(prompts.repeat(member_count, 1).to(model.gain.device), 2)
    return model(tokens)[:, -1].log_softmax(dim=-1)[:, 7].view(member_count, -1).mean(dim=1)
