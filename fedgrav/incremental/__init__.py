"""The incremental detector: k-means on confident normals, fused with an isolation forest."""
