# `make install`, `make uninstall` and `make deb`. Settings live in /etc whatever the PREFIX.

PREFIX  ?= /usr/local
DESTDIR ?=

MAN_PAGES := $(BUILD)/man/xdplimit.8 $(BUILD)/man/xdplimit.conf.5

.PHONY: install install-files uninstall deb deb-file

install:
	tools/setup install
	$(MAKE) install-files

install-files: $(BUILD)/xdplimit $(MAN_PAGES)
	packaging/install add '$(DESTDIR)' '$(PREFIX)' $(BUILD)

uninstall:
	packaging/install remove '$(DESTDIR)' '$(PREFIX)' $(BUILD)

# Installing nginx-dev would bring a web server along, so a machine without it only unpacks it.
UNPACKED_NGINX := $(BUILD)/nginx-dev$(DEBIAN_NGINX)

deb:
	tools/setup deb
	$(MAKE) deb-file NGINX_SOURCE=$(or $(wildcard $(DEBIAN_NGINX)),$(UNPACKED_NGINX))

$(UNPACKED_NGINX)/src/core/nginx.h:
	rm -rf $(BUILD)/nginx-dev && mkdir -p $(BUILD)/nginx-dev
	cd $(BUILD)/nginx-dev && apt-get -qq download nginx-dev && dpkg -x nginx-dev_*.deb .

deb-file: $(BUILD)/xdplimit $(MAN_PAGES) nginx-module-file
	packaging/debian/build $(VERSION) $(BUILD) $(NGINX_MODULE) $(NGINX_SOURCE)

$(BUILD)/man/%: packaging/man/%.scd
	@mkdir -p $(@D)
	scdoc < $< > $@
