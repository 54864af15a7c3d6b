# `make` builds build/xdplimit and installs nothing. Targets for developers are in mk files beside
# what they build: tests/tests.mk, tools/bench/bench.mk and so on.

VERSION := 0.3.0
BUILD   ?= build

CLANG      ?= clang
BPFTOOL    ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
CFLAGS     ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong

# Where <asm/types.h> is.
KERNEL_HEADERS ?= /usr/include/$(shell $(CC) -print-multiarch)

# A newer compiler's new warning must not stop a user's build. .ci/run sets this to -Werror.
WERROR ?=

LIBRARIES := libbpf libxdp libmnl jansson libevent libevent_openssl openssl hiredis libpcap \
             ncursesw sqlite3 libsodium zlib libsystemd
WARNINGS  := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes $(WERROR)
SANITIZE  := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

USER_FLAGS = -std=gnu11 -D_GNU_SOURCE -DXDPLIMIT_VERSION='"$(VERSION)"' -Iinclude -Iuser \
             -isystem $(BUILD)/generated $(WARNINGS) $(CPPFLAGS)
USER_LIBS  = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lhttp_parser -lunistring -lm -pthread
BPF_FLAGS  = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Iinclude -Ibpf -fdebug-prefix-map=$(CURDIR)=. \
             -idirafter $(KERNEL_HEADERS) $(WARNINGS)

# The C files in some folders, at any depth.
sources_in = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))

USER_SOURCES := $(filter-out user/nginx/%,$(call sources_in,user))
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/plain/%.o)
SKELETON     := $(addprefix $(BUILD)/generated/,xdp.skel.h tc.skel.h import.skel.h survey.skel.h)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/xdplimit

$(BUILD)/xdplimit: $(USER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)

$(BUILD)/sanitized/xdplimit: $(USER_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	$(CC) $(SANITIZE) -o $@ $^ $(USER_LIBS)

# The version is compiled in.
$(BUILD)/plain/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/sanitized/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(SANITIZE) -MMD -MP -c -o $@ $<

$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<

# The linker drops DWARF and keeps BTF.
$(SKELETON): $(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(@D)/$*.o $<
	$(BPFTOOL) gen skeleton $(@D)/$*.o name $*_bpf > $@

$(BUILD)/plain/user/kernel/load/object.o $(BUILD)/sanitized/user/kernel/load/object.o: $(SKELETON)
$(BUILD)/plain/user/cluster/connection.o $(BUILD)/sanitized/user/cluster/connection.o: \
    $(wildcard user/cluster/*.lua)

clean:
	rm -rf $(BUILD)

include $(wildcard tests/*.mk tests/*/*.mk tools/*.mk tools/*/*.mk packaging/*.mk)
-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
