# The test suites; docs/testing.md describes them. Each is built under the sanitizers for this
# machine, and plain for the emulated ones. TEST_ARGS goes to Criterion: --filter 'lists/*'.

TEST_ARGS ?=
TEST_LIBS  = $(shell $(PKG_CONFIG) --libs criterion) -lm -pthread
CORES     := $(shell nproc)

QUICK_SUITES := unit datapath e2e reports serve usage cluster state
SUITES       := $(QUICK_SUITES) install systemd

# What `make test` leaves to `make test-rest`: tests that need a past release, that kill a command
# at each of its steps, or that reload the programs again and again.
SLOW_e2e     := kills/*|races/a_hundred_*|races/*_leaves_no_gap
SLOW_state   := interrupted/*|upgrade/*|store/*_of_0_2_0*|resize/*_that_was_killed
SLOW_cluster := upgrade/*
SLOW_usage   := files/of_release_*

# Tests that often wait run more at once than there are cores. TEST_JOBS overrides this.
JOBS_e2e     := $(shell expr $(CORES) + 1)
JOBS_state   := $(JOBS_e2e)
JOBS_serve   := $(JOBS_e2e)
JOBS_cluster := 4

# TEST_PART is `quick`, `slow`, or empty for a whole suite.
SUITE        = $(@:test-%=%)
FILTER_quick = --filter '!($(SLOW_$(SUITE)))'
FILTER_slow  = --filter '@($(SLOW_$(SUITE)))'
SUITE_ARGS   = --jobs $(or $(TEST_JOBS),$(JOBS_$(SUITE)),$(CORES)) \
               $(if $(SLOW_$(SUITE)),$(FILTER_$(TEST_PART))) $(TEST_ARGS)

releases = $(if $(filter quick,$(TEST_PART)),,$(1:%=$(BUILD)/releases/%/xdplimit))

LAB_SOURCES     := $(wildcard tests/lab/*.c) $(shell find user/policy -name address.c)
SUPPORT_SOURCES := $(wildcard tests/support/*.c) $(LAB_SOURCES)
HARNESS_SOURCES := $(wildcard tests/e2e/harness/*.c) $(SUPPORT_SOURCES)
MODEL_SOURCES   := $(wildcard tests/model/*.c)
UNIT_SOURCES    := $(call sources_in,tests/unit user/util user/policy) $(MODEL_SOURCES) \
                   tests/support/fail.c tests/support/leaks.c

# The objects of some sources, and the archive from which a suite takes what it calls in user/.
suite_objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2)) $(BUILD)/$(1)/user.a

SUITE_PROGRAMS := $(SUITES:%=$(BUILD)/tests/%)
VM_SUITES      := $(BUILD)/tests/plain/datapath $(BUILD)/tests/plain/e2e
VM_PROGRAMS    := $(BUILD)/xdplimit $(VM_SUITES)

.PHONY: test test-slow test-rest test-all quick-programs test-programs $(SUITES:%=test-%) test-vm \
        lint

$(BUILD)/plain/tests/%.o $(BUILD)/sanitized/tests/%.o: USER_FLAGS += -Itests

$(BUILD)/%/user.a: $(addprefix $(BUILD)/%/,$(filter-out user/main.o,$(USER_SOURCES:.c=.o)))
	@rm -f $@
	@$(AR) qcs $@ $^

$(SUITE_PROGRAMS):
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main $(WRAPS) -o $@ $^ \
	    $(USER_LIBS) $(TEST_LIBS)

$(VM_SUITES):
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(WRAPS) -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

$(BUILD)/tests/unit: $(UNIT_SOURCES:%.c=$(BUILD)/sanitized/%.o)

quick-programs: $(QUICK_SUITES:%=$(BUILD)/tests/%) $(BUILD)/sanitized/xdplimit
test-programs: quick-programs $(SUITE_PROGRAMS) $(VM_PROGRAMS)

# $(call side_by_side,PART,TARGETS,OTHERS). The targets run in turn, and the others use the time in
# which those wait: one test at a time, so that none which keeps real time is starved. The others'
# output comes last, and a failure hides no later suite. A shell would have them ignore Ctrl-C.
IN_TURN      = $(MAKE) --no-print-directory -j1 --keep-going
side_by_side = env --default-signal=INT,QUIT $(IN_TURN) TEST_PART=$(1) TEST_JOBS=1 $(3) \
                   >$(BUILD)/tests/$(1).log 2>&1 & \
               $(IN_TURN) TEST_PART=$(1) $(2); status=$$?; \
               wait $$! || status=1; cat $(BUILD)/tests/$(1).log; exit $$status

test:
	tools/setup test
	$(MAKE) -j$(CORES) quick-programs
	+@$(call side_by_side,quick,test-serve test-reports test-usage test-cluster test-e2e, \
	    test-state test-datapath test-unit fuzz-short)

test-slow:
	+@$(call side_by_side,slow,test-state test-e2e, \
	    test-systemd test-install test-cluster test-usage)

# The emulated machines take a core each, so nothing runs beside them.
test-rest:
	tools/setup test
	$(MAKE) -j$(CORES) test-programs
	+$(IN_TURN) test-slow test-vm

test-all:
	+$(IN_TURN) test test-rest

test-unit: $(BUILD)/tests/unit
	$< $(SUITE_ARGS)

test-vm: $(VM_PROGRAMS)
	BUILD=$(BUILD) tools/vm-test

lint: export LINT_USER_FLAGS = $(USER_FLAGS) -Itests
lint: export LINT_BPF_FLAGS = $(BPF_FLAGS)
lint: export LINT_NGINX_FLAGS = $(NGINX_INCLUDES)
lint:
	tools/setup lint
	$(MAKE) $(SKELETON) $(NGINX_BUILD)/plain/Makefile
	tools/lint $(FILES)
