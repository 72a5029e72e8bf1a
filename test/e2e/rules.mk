.PHONY: matrix

matrix:
	+BUILD=$(BUILD) scripts/matrix.sh
