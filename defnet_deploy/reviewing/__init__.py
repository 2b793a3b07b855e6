"""A local page on which a grader checks and corrects a cohort."""
