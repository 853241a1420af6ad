"""The search for structure: formulas on named columns, bred and tuned by their evidence."""
