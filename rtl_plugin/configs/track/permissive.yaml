# The default tracker without any weights that were trained on a dataset, so that no dataset's license applies.
# Its networks were fitted on generated scenes only, and its default embedder is the untrained "colour".
model: permissive
