"""One file for each way of reaching a mount. `docs/ptz-drivers.md` describes them."""
