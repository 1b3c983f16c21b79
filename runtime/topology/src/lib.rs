//! Sites, clusters, nodes and links, their file formats, and the placing of ranks.
