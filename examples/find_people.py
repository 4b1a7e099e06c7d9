"""Match the tracks of one video to those of another by their saved embeddings.

    rtl track entrance.mp4 exit.mp4 --embeddings
    python examples/find_people.py runs/track/entrance.embeddings.npy runs/track/exit.embeddings.npy

A match is only a candidate: verify it against the thumbnails of both tracks.
"""

import argparse
import sys

import numpy as np

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("query", help="the .embeddings.npy file of the tracks to search for")
parser.add_argument("gallery", help="the .embeddings.npy file to search in")
parser.add_argument("--min-similarity", type=float, default=0.5, help="minimum cosine similarity (%(default)s)")
args = parser.parse_args()

query = np.load(args.query)
gallery = np.load(args.gallery)
if not len(query) or not len(gallery):
    parser.error(f"{args.gallery if len(query) else args.query} has no embeddings")

# The vectors of different embedders are not comparable, even if they have the same dimension.
remedy = "track both videos with the same --embedder"
if "fingerprint" not in query.dtype.names or "fingerprint" not in gallery.dtype.names:
    if query["embedding"].shape[1] != gallery["embedding"].shape[1]:
        parser.error(f"the files have different embedders, since their vectors differ in dimension: {remedy}")
    print(f"warning: a file has no `embedder` field. To rule out a mismatch, {remedy}", file=sys.stderr)
elif query["fingerprint"][0] != gallery["fingerprint"][0]:
    names = " and ".join(f"{rows['embedder'][0]} ({rows['fingerprint'][0]})" for rows in (query, gallery))
    parser.error(f"the files have different embedders, {names}: {remedy}")

# The dot product of unit vectors is their cosine similarity. A match is a pair of mutual nearest neighbors.
similarities = query["embedding"] @ gallery["embedding"].T
for query_index in np.argsort(query["id"]):
    gallery_index = similarities[query_index].argmax()
    similarity = similarities[query_index, gallery_index]
    if similarities[:, gallery_index].argmax() == query_index and similarity >= args.min_similarity:
        print(f"{query['id'][query_index]} is {gallery['id'][gallery_index]} (similarity {similarity:.2f})")
    else:
        print(f"{query['id'][query_index]} was not found")
