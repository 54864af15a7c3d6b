# The test suites; docs/testing.md describes them. Each is built under the sanitizers for this
# machine, and plain for the emulated ones. TEST_ARGS goes to Criterion: --filter 'lists/*'.

TEST_ARGS ?=
TEST_LIBS  = $(shell $(PKG_CONFIG) --libs criterion) -lm -pthread

LAB_SOURCES      := $(wildcard tests/lab/*.c) user/policy/address.c
SUPPORT_SOURCES  := $(wildcard tests/support/*.c) $(LAB_SOURCES)
MODEL_SOURCES    := $(wildcard tests/model/*.c)
UNIT_SOURCES     := $(sort $(shell find tests/unit -name '*.c' 2>/dev/null)) $(MODEL_SOURCES) \
                    tests/support/fail.c tests/support/leaks.c \
                    $(wildcard user/util/*.c user/policy/*.c)
DATAPATH_SOURCES := $(wildcard tests/datapath/*.c tests/datapath/harness/*.c) $(SUPPORT_SOURCES) \
                    $(MODEL_SOURCES) tests/e2e/harness/machine.c tests/e2e/harness/json.c \
                    $(filter-out user/main.c,$(USER_SOURCES))
E2E_SOURCES      := $(wildcard tests/e2e/*.c tests/e2e/harness/*.c) $(SUPPORT_SOURCES) \
                    $(wildcard user/util/*.c)

VM_PROGRAMS := $(BUILD)/xdplimit $(BUILD)/tests/plain/datapath $(BUILD)/tests/plain/e2e

.PHONY: test test-programs test-unit test-datapath test-e2e test-vm lint

$(BUILD)/plain/tests/%.o $(BUILD)/sanitized/tests/%.o: USER_FLAGS += -Itests

$(BUILD)/tests/unit:           $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%.o)
$(BUILD)/tests/datapath:       $(DATAPATH_SOURCES:%.c=$(BUILD)/sanitized/%.o)
$(BUILD)/tests/e2e:            $(E2E_SOURCES:%.c=$(BUILD)/sanitized/%.o)
$(BUILD)/tests/plain/datapath: $(DATAPATH_SOURCES:%.c=$(BUILD)/plain/%.o)
$(BUILD)/tests/plain/e2e:      $(E2E_SOURCES:%.c=$(BUILD)/plain/%.o)

$(BUILD)/tests/unit $(BUILD)/tests/datapath $(BUILD)/tests/e2e:
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

$(BUILD)/tests/plain/datapath $(BUILD)/tests/plain/e2e:
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

test-programs: $(BUILD)/tests/unit $(BUILD)/tests/datapath $(BUILD)/tests/e2e \
               $(BUILD)/sanitized/xdplimit $(VM_PROGRAMS)

# Other mk files add their targets to MORE_TESTS.
# One suite at a time, so that their output does not mix; a failure does not hide the later ones.
test:
	tools/setup test
	$(MAKE) -j$(shell nproc) test-programs
	$(MAKE) -j1 --keep-going test-unit test-datapath test-e2e $(MORE_TESTS) fuzz-short test-vm

test-unit test-datapath: test-%: $(BUILD)/tests/%
	$< $(TEST_ARGS)

test-e2e: $(BUILD)/tests/e2e $(BUILD)/sanitized/xdplimit
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(TEST_ARGS)

test-vm: $(VM_PROGRAMS)
	BUILD=$(BUILD) tools/vm-test

lint: export LINT_USER_FLAGS = $(USER_FLAGS) -Itests
lint: export LINT_BPF_FLAGS = $(BPF_FLAGS)
lint: export LINT_NGINX_FLAGS = $(NGINX_INCLUDES)
lint:
	tools/setup lint
	$(MAKE) $(SKELETON) $(NGINX_BUILD)/plain/Makefile
	tools/lint $(FILES)
