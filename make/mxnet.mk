# MXNet models beside MXNet itself, which has an environment of its own.

MXNET_VENV ?= .tools/mxnet
MXNET_MODELS ?= .tools/mxnet-models
MXNET_PYTHON := $(MXNET_VENV)/bin/python

.PHONY: test-mxnet bench-mxnet

test-mxnet: release extension $(VENV)/ready $(MXNET_MODELS)/ready
	TENSORCELL=$(RELEASE) TENSORCELL_MXNET_PYTHON=$(MXNET_PYTHON) TENSORCELL_MXNET_MODELS=$(abspath $(MXNET_MODELS)) \
		$(VENV)/bin/pytest tests/test_mxnet.py -m 'mxnet or not mxnet'

bench-mxnet: extension $(VENV)/ready $(MXNET_MODELS)/ready
	$(IN_TREE) $(VENV)/bin/python benches/beside_mxnet.py $(MXNET_PYTHON) $(MXNET_MODELS) $(BENCH_FLAGS)

$(MXNET_MODELS)/ready: $(MXNET_VENV)/ready tests/mxnet_models/networks.py tests/mxnet_models/make.py
	$(MXNET_PYTHON) tests/mxnet_models/make.py large $(MXNET_MODELS)
	touch $@

# MXNet runs on no Python after 3.11.
$(MXNET_VENV)/ready:
	micromamba create -q -y -p $(abspath $(MXNET_VENV)) --override-channels -c conda-forge python=3.11 'pip>=25.1'
	$(MXNET_PYTHON) -m pip install -q --group mxnet
	touch $@
