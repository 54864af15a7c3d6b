# `make nginx-module`, for Debian's nginx or, with NGINX_SOURCE=DIR, for the version unpacked there.

DEBIAN_NGINX := /usr/share/nginx/src
NGINX_SOURCE ?= $(DEBIAN_NGINX)
NGINX_BUILD  := $(abspath $(BUILD))/nginx$(subst /,-,$(abspath $(NGINX_SOURCE)))
MODULE_FILE  := ngx_http_xdplimit_module.so
NGINX_MODULE := $(BUILD)/$(MODULE_FILE)

# For clang-tidy.
NGINX_INCLUDES = $(addprefix -isystem ,$(NGINX_BUILD)/plain $(addprefix $(NGINX_SOURCE)/src/, \
                 core event event/modules os/unix http http/modules http/v2))

.PHONY: nginx-module nginx-module-file sanitized-module

nginx-module:
	$(if $(filter file,$(origin NGINX_SOURCE)),tools/setup nginx-module)
	$(MAKE) nginx-module-file

# Copied each time, because the last one may have been for another NGINX_SOURCE.
nginx-module-file: $(NGINX_BUILD)/plain/$(MODULE_FILE)
	install -C -m 644 $< $(NGINX_MODULE)

sanitized-module: $(NGINX_BUILD)/sanitized/$(MODULE_FILE)

# With --with-compat, a module fits every build of the same version that has it too.
$(NGINX_BUILD)/%/Makefile: user/nginx/config $(NGINX_SOURCE)/src/core/nginx.h
	rm -rf $(@D) && mkdir -p $(@D)/tree
	ln -s $(abspath $(NGINX_SOURCE))/auto $(abspath $(NGINX_SOURCE))/src $(@D)/tree
	cd $(@D)/tree && sh $(abspath $(NGINX_SOURCE))/configure --builddir=$(@D) --with-compat \
	    --with-cc='$(CC)' --add-dynamic-module=$(abspath user/nginx) >../configure.log

$(NGINX_BUILD)/plain/$(MODULE_FILE):     MODULE_FLAGS = $(CFLAGS)
$(NGINX_BUILD)/sanitized/$(MODULE_FILE): MODULE_FLAGS = $(SANITIZE)

$(NGINX_BUILD)/%/$(MODULE_FILE): $(NGINX_BUILD)/%/Makefile $(wildcard user/nginx/src/*)
	$(MAKE) -C $(@D)/tree -f $< modules LINK='$(CC) $(MODULE_FLAGS) $(LDFLAGS)' \
	    CFLAGS='$(MODULE_FLAGS) -Wall -Wextra -Wno-unused-parameter $(WERROR)'
