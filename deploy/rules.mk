PREFIX ?= /usr/local
# Debian's zsh looks for a package's completions under another name.
ZSH_COMPLETIONS ?= share/zsh/site-functions

.PHONY: install uninstall deb
.DELETE_ON_ERROR:

root = "$(DESTDIR)$(PREFIX)"

# Each entry is SOURCE:DESTINATION, under PREFIX.
INSTALLED_DATA = $(BUILD)/help/man:share/man/man1/walrelay.1 \
	$(BUILD)/help/bash:share/bash-completion/completions/walrelay \
	$(BUILD)/help/zsh:$(ZSH_COMPLETIONS)/_walrelay \
	$(BUILD)/help/fish:share/fish/vendor_completions.d/walrelay.fish \
	deploy/systemd/example.env:share/doc/walrelay/examples/example.env \
	$(foreach file,$(wildcard deploy/prometheus/* deploy/grafana/*),$(file):share/doc/walrelay/examples/$(notdir $(file))) \
	$(foreach page,README.md CHANGELOG.md LICENSE $(wildcard docs/* examples/orders/*.*),$(page):share/doc/walrelay/$(page))
INSTALLED_UNIT := lib/systemd/system/walrelay@.service

$(BUILD)/help/%: $(BUILD)/walrelay
	@mkdir -p $(@D)
	$< help $* > $@

install: $(BUILD)/walrelay $(addprefix $(BUILD)/help/,man bash zsh fish)
	install -D $< $(root)/bin/walrelay
	@set -e; for entry in $(INSTALLED_DATA); do install -D -m 644 $${entry%:*} $(root)/$${entry#*:}; done
	install -D -m 644 deploy/systemd/walrelay@.service $(root)/$(INSTALLED_UNIT)
	sed -i 's|^ExecStart=/usr/bin/walrelay|ExecStart="$(PREFIX)/bin/walrelay"|' $(root)/$(INSTALLED_UNIT)

uninstall:
	rm -f $(root)/bin/walrelay $(root)/$(INSTALLED_UNIT)
	@set -e; for entry in $(INSTALLED_DATA); do rm -f $(root)/$${entry#*:}; done
	rm -rf $(root)/share/doc/walrelay

deb: $(BUILD)/walrelay
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb/debian/walrelay PREFIX=/usr ZSH_COMPLETIONS=share/zsh/vendor-completions
	deploy/debian/pack.sh $(BUILD)/deb $(VERSION)
