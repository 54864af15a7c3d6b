# libFuzzer on each reader. `make fuzz` explores for FUZZ_SECONDS a target and keeps its corpus;
# `make fuzz-short` is a fixed number of seeded runs. Failing inputs go to $(BUILD)/fuzz.

FUZZ_SECONDS ?= 120
FUZZ_RUNS    ?= 30000

FUZZ_TARGETS  := policy list keys document
FUZZ_PROGRAMS := $(FUZZ_TARGETS:%=$(BUILD)/fuzz/%)
FUZZ_SOURCES  := tests/fuzz/checks.c $(call sources_in,user/policy) \
                 user/util/error.c user/util/memory.c user/util/text.c

# The readers' warnings are silenced; the sanitizers' reports are not.
FUZZ_OPTIONS = -dict=tests/fuzz/words.dict -max_len=2048 -timeout=60 -close_fd_mask=2 \
               -print_funcs=0 -artifact_prefix=$(BUILD)/fuzz/$*-

.PHONY: fuzz fuzz-short

# A path in fuzzed input must never be opened: checks.c aborts if one is.
$(BUILD)/fuzz/objects/%.o: %.c
	@mkdir -p $(@D)
	$(CLANG) $(USER_FLAGS) $(SANITIZE) -fsanitize=fuzzer-no-link -Dfopen=forbidden_fopen \
	    -MMD -MP -c -o $@ $<

$(FUZZ_PROGRAMS): $(BUILD)/fuzz/%: $(BUILD)/fuzz/objects/tests/fuzz/%.o \
                                   $(FUZZ_SOURCES:%.c=$(BUILD)/fuzz/objects/%.o)
	$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(USER_LIBS)

quick-programs: $(FUZZ_PROGRAMS)

fuzz: $(FUZZ_TARGETS:%=fuzz-long-%)
fuzz-short: $(FUZZ_TARGETS:%=fuzz-short-%)

fuzz-long-%: $(BUILD)/fuzz/%
	@mkdir -p $<.corpus
	$< $(FUZZ_OPTIONS) -max_total_time=$(FUZZ_SECONDS) $<.corpus tests/fuzz/seeds/$*

fuzz-short-%: $(BUILD)/fuzz/%
	@rm -rf $<.short && mkdir $<.short
	$< $(FUZZ_OPTIONS) -seed=1 -runs=$(FUZZ_RUNS) -reload=0 $<.short tests/fuzz/seeds/$* \
	    >$<.log 2>&1 || { tail -n 80 $<.log; exit 1; }
	@tail -n 1 $<.log
