# sudo make bench [BENCH_OPTIONS='--scenes passing']; `bench --help` lists the options.

BENCH_PROGRAM  ?= $(BUILD)/xdplimit
BENCH          := $(BUILD)/bench/bench
BENCH_SOURCES  := $(filter-out %.bpf.c,$(sort $(wildcard tools/bench/*.c tools/bench/*/*.c)))
BENCH_SKELETON := $(BUILD)/generated/programs.skel.h

.PHONY: bench bench-packets

# One after the other, since each needs the machine to itself. BENCH_OPTIONS asks for packets alone.
bench:
	@$(MAKE) --no-print-directory -j1 bench-packets $(if $(BENCH_OPTIONS),,bench-check bench-cluster)

# A second make, so that the packages are there before anything is built.
bench-packets:
	@tools/setup build bench >&2
	@$(MAKE) --no-print-directory --silent $(BUILD)/xdplimit $(BENCH) >&2
	@$(BENCH) --program $(BENCH_PROGRAM) --output $(BUILD)/bench $(BENCH_OPTIONS)

$(BENCH): $(BENCH_SOURCES:%.c=$(BUILD)/plain/%.o) $(LAB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(USER_LIBS) -lm

$(BUILD)/plain/tools/bench/%.o: USER_FLAGS += -Itools/bench

$(BUILD)/plain/tools/bench/rig/relay.o: $(BENCH_SKELETON)

$(BENCH_SKELETON): $(BUILD)/tools/bench/rig/programs.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name programs_bpf > $@

lint: USER_FLAGS += -Itools/bench
lint: SKELETON += $(BENCH_SKELETON)
