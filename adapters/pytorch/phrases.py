"""What a script says in PyTorch."""

from xgrad.adapter import Phrases

PHRASES = Phrases(
    modules={"torch": "torch", "torch.nn.functional": "F"},
    devices={"cpu": '"cpu"', "gpu": '"cuda:{}"'},
    on_gpu="torch.backends.cudnn.allow_tf32 = False  # For Triton, set TRITON_F32_DEFAULT=ieee.",
    tensor="return torch.tensor(np.array(values), dtype=getattr(torch, dtype), device={device})",
    strided="{}.as_strided({}, {})",
    numpy="{}.detach().cpu().double().numpy(force=True)",
    vjp="""
        xs = [x if x.requires_grad else x.detach().requires_grad_() for x in xs]
        pairs = [(y, g) for y, g in zip(f(*xs), cotangents) if y.requires_grad]
        if not pairs:
            return [torch.zeros_like(x) for x in xs]
        ys, gs = zip(*pairs)
        return torch.autograd.grad(ys, xs, gs, create_graph={nested}, materialize_grads=True)
    """,
    jvp="return torch.func.jvp(f, tuple(xs), tuple(tangents))[1]",
    compile="torch.compile({}, fullgraph=True)",
    vmap='return torch.func.vmap(f, tuple(axes), randomness="different")',
    mapped_vjp="""
        live = [k for k, y in enumerate(f(*xs)[: len(cotangents)]) if y.is_floating_point()]
        _, pullback = torch.func.vjp(lambda *xs: [f(*xs)[k] for k in live], *xs)
        return pullback([cotangents[k] for k in live])
    """,
    seed="torch.manual_seed({})",
)
