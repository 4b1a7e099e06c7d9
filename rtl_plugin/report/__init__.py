"""Visual outputs: the annotated video, the preview and the HTML report, each built in one pass over frame results."""
