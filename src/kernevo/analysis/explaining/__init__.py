"""Why a model says what it does: reasons, importances, neighbours and the terms of its formula."""
