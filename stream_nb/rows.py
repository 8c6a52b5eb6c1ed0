class RowLane:
    def __init__(self, core):
        pass

    def learn(self, x, y, w):
        return False

    def predict(self, x):
        return None
