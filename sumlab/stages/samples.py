from sumlab.data.dataset import draw as draw
