# The Ray stages, on a local cluster. It runs in namespaces with loopback alone, which takes Linux, `unshare` and `ip`.

RAY_VENV ?= .tools/ray
CONFINED := $(IN_TREE) $(RAY_VENV)/bin/python tests/confined_ray.py $(RAY_VENV)/bin/python

.PHONY: test-ray bench-ray

test-ray: extension $(RAY_VENV)/ready
	$(CONFINED) -m pytest --confcutdir tests/ray_stages tests/ray_stages

bench-ray: extension $(RAY_VENV)/ready $(MODELS)/minilm.onnx
	$(CONFINED) benches/ray_stages.py $(GRAPHS) $(MODELS) $(BENCH_FLAGS)

$(RAY_VENV)/ready: pyproject.toml
	$(call install,$(RAY_VENV),ray)
	touch $@
