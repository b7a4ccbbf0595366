# Our loaders beside PyG's and DGL's. Each framework has a conda environment, since they need different
# versions of PyTorch.

PYG_ENV ?= .tools/pyg
DGL_ENV ?= .tools/dgl
GRAPHS ?= .tools/graphs
# A folder with Cora, as examples/cora.py describes it. Without one, the examples download it.
CORA ?=
IN_TREE := PYTHONPATH=python:tests:benches$${PYTHONPATH:+:$$PYTHONPATH} DGLBACKEND=pytorch

.PHONY: extension test-pyg test-dgl bench-samplers bench-convert

extension:
	cargo build --release --locked -p tensorcell-python
	install target/release/lib_native.so python/tensorcell/_native.abi3.so

test-pyg: extension $(PYG_ENV)/bin/python
	$(IN_TREE) $(PYG_ENV)/bin/python -m pytest --noconftest tests/pyg_loaders
	$(IN_TREE) $(PYG_ENV)/bin/python examples/graphsage.py --compare $(CORA)
	$(IN_TREE) $(PYG_ENV)/bin/python examples/link_prediction.py $(CORA)
	$(IN_TREE) $(PYG_ENV)/bin/python examples/learned_sampler.py $(CORA)
	$(IN_TREE) $(PYG_ENV)/bin/python examples/graphsage_distributed.py $(CORA)
	$(IN_TREE) $(PYG_ENV)/bin/python examples/ladies.py --compare $(CORA)
	$(IN_TREE) $(PYG_ENV)/bin/python examples/seal.py --compare $(CORA)
	$(IN_TREE) $(PYG_ENV)/bin/python examples/cluster_gcn.py --compare $(CORA)

test-dgl: extension $(DGL_ENV)/bin/python
	$(IN_TREE) $(DGL_ENV)/bin/python -m pytest --noconftest tests/dgl_sampler
	$(IN_TREE) $(DGL_ENV)/bin/python examples/graphsage_dgl.py $(CORA)

bench-samplers: extension $(PYG_ENV)/bin/python $(DGL_ENV)/bin/python
	$(IN_TREE) $(DGL_ENV)/bin/python -m sampling dgl $(GRAPHS) $(BENCH_FLAGS)
	$(IN_TREE) $(DGL_ENV)/bin/python -m sampling dgl_adapters $(GRAPHS) $(BENCH_FLAGS)
	$(IN_TREE) $(PYG_ENV)/bin/python -m sampling pyg $(GRAPHS) $(BENCH_FLAGS)
	$(IN_TREE) $(PYG_ENV)/bin/python -m sampling papers $(GRAPHS) $(BENCH_FLAGS)
	$(IN_TREE) $(PYG_ENV)/bin/python -m sampling pyg_data $(GRAPHS) $(BENCH_FLAGS)
	$(IN_TREE) $(PYG_ENV)/bin/python -m sampling pyg_loaders $(GRAPHS) --graphs small large $(BENCH_FLAGS)
	$(IN_TREE) $(PYG_ENV)/bin/python -m sampling epochs $(GRAPHS) $(BENCH_FLAGS)
	$(IN_TREE) THP_MEM_ALLOC_ENABLE=1 $(PYG_ENV)/bin/python -m sampling epochs $(GRAPHS) $(BENCH_FLAGS)

# It needs 25 GB of disk. BENCH_FLAGS="--edges 5e7 --max-memory 64" is a tenth of that.
bench-convert: release extension $(VENV)/ready
	$(IN_TREE) $(VENV)/bin/python -m sampling.convert $(RELEASE) $(GRAPHS) $(BENCH_FLAGS)

# $(call conda,FOLDER) takes packages after it.
conda = micromamba create -q -y -p $(abspath $(1)) --override-channels -c conda-forge python=3.11 pip pytest

$(PYG_ENV)/bin/python:
	$(call conda,$(PYG_ENV)) 'pytorch=2.7.1=cpu*' pyg-lib 'pytorch_geometric=2.7' pytorch_sparse pytorch_cluster
	$@ -m pip install -q 'pytorch-lightning==2.6.*' 'accelerate==1.16.*' 'onnx==1.24.0' || (rm $@ && false)

$(DGL_ENV)/bin/python:
	$(call conda,$(DGL_ENV)) dgl=2.3.0=py311h1772aec_0 'pytorch=2.3.1=cpu*'
	$@ -m pip install -q --no-deps torchdata==0.7.1 || (rm $@ && false)
