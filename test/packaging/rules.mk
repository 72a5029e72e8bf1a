.PHONY: packaging-test image-test

# With the end-to-end tests' fixtures.
PACKAGING_PYTEST = PATH="$(abspath build/packaging/bin):$$PATH" $(PYTEST) -p conftest

packaging-test: $(BUILD)/walrelay
	test/packaging/tools.sh
	$(PACKAGING_PYTEST) test/packaging --ignore test/packaging/test_image.py --numprocesses=2 --dist=loadfile

# Needs root. BASE_IMAGE names a Debian 13 image to use, instead of one that debootstrap makes.
image-test: $(BUILD)/walrelay
	test/packaging/tools.sh image
	$(PACKAGING_PYTEST) test/packaging/test_image.py --numprocesses=0 --capture=no
